//! The Lua scripts that Ruby sends on Sidekiq's own connection, and the names of the keys.

use magnus::{Error, Module, Object, RModule, Ruby, function};
use oxide::core::store::{Script, scripts};
use oxide::features::{cancel, queued};

use crate::convert::to_json;

pub fn define(native: RModule) -> Result<(), Error> {
    let keys = native.define_module("Keys")?;
    scripts::KEYS.iter().try_for_each(|&(name, key)| keys.const_set(name, frozen(&Ruby::get_with(keys), key)))?;
    native.const_set("CANCELLATION_LIFE", cancel::LIFE.as_secs())?;
    native.const_set("MOST_CANCELLATIONS", cancel::MOST_REMEMBERED)?;
    native.const_set("LISTS_SET_ASIDE", queued::SET_ASIDE.to_vec())?;
    native.define_singleton_method("script", function!(script, 1))?;
    native.define_singleton_method("locate_in_script", function!(locate_in_script, 2))
}

fn frozen(ruby: &Ruby, text: &str) -> magnus::RString {
    let string = ruby.str_new(text);
    magnus::value::ReprValue::freeze(string);
    string
}

fn find(ruby: &Ruby, name: &str) -> Result<&'static Script, Error> {
    let script = scripts::ALL.iter().find(|script| script.name == name);
    script.copied().ok_or_else(|| Error::new(ruby.exception_arg_error(), format!("There is no script {name}")))
}

fn script(ruby: &Ruby, name: String) -> Result<String, Error> {
    to_json(ruby, find(ruby, &name)?)
}

fn locate_in_script(ruby: &Ruby, name: String, message: String) -> Result<String, Error> {
    Ok(find(ruby, &name)?.locate(&message))
}

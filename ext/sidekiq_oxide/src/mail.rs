//! `Native.mail_name`

use magnus::{Error, Object, RModule, RString, function};
use oxide::features::mail;

use crate::convert::text;

fn name(mailer: RString, action: RString, delivery: RString) -> Option<String> {
    mail::name(&text(mailer), &text(action), &text(delivery))
}

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("mail_name", function!(name, 3))
}

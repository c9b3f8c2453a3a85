//! `Native::Keyring`

use magnus::{Error, Module, Object, RHash, RModule, RString, Ruby, function, method, r_hash::ForEach};

use crate::convert::{bytes, checked, payload, raise, text};
use crate::fork::guarded;

#[magnus::wrap(class = "Sidekiq::Oxide::Native::Keyring")]
struct Keyring(oxide::features::encryption::Keyring);

impl Keyring {
    fn new(ruby: &Ruby, by_version: RHash) -> Result<Self, Error> {
        let mut keys = Vec::new();
        by_version.foreach(|version: u32, key: RString| {
            keys.push((version, bytes(key)));
            Ok(ForEach::Continue)
        })?;
        guarded(ruby, || checked(ruby, oxide::features::encryption::Keyring::new(keys)).map(Self))
    }

    fn encrypt(ruby: &Ruby, this: &Self, plain: RString) -> Result<String, Error> {
        guarded(ruby, || checked(ruby, this.0.encrypt(bytes(plain))))
    }

    fn decrypt(ruby: &Ruby, this: &Self, ciphertext: RString) -> Result<RString, Error> {
        guarded(ruby, || match this.0.decrypt(&text(ciphertext)) {
            Ok(plain) => payload(ruby, &plain),
            Err(error) => Err(raise(ruby, "DecryptionError", error.to_string())),
        })
    }

    fn digest(ruby: &Ruby, this: &Self, plain: RString) -> Result<RString, Error> {
        guarded(ruby, || checked(ruby, this.0.digest(&bytes(plain))).map(|digest| ruby.str_from_slice(&digest)))
    }
}

fn is_well_formed(ciphertext: RString) -> bool {
    oxide::features::encryption::is_well_formed(&text(ciphertext))
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Keyring", ruby.class_object())?;
    class.const_set("PREFIX", oxide::features::encryption::PREFIX)?;
    class.define_singleton_method("new", function!(Keyring::new, 1))?;
    class.define_singleton_method("well_formed?", function!(is_well_formed, 1))?;
    class.define_method("encrypt", method!(Keyring::encrypt, 1))?;
    class.define_method("decrypt", method!(Keyring::decrypt, 1))?;
    class.define_method("digest", method!(Keyring::digest, 1))
}

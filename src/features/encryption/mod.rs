//! `sidekiq_options encrypt: true`
//!
//! A ciphertext is `oxide:encrypted:v1:<key version>:<Base64 of the nonce, the encrypted bytes and the tag>`.
//! The cipher is AES-256-GCM with a random nonce, and it authenticates the text before the Base64 too.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SystemRandom, generate};

use crate::core::error::{Error, Result};

/// How a ciphertext of any format starts.
pub const PREFIX: &str = "oxide:encrypted:";
const FORMAT: &str = "v1";

/// Why a ciphertext cannot be read. Each completes the sentence "It cannot be decrypted, because".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DecryptionError {
    /// The keyring lacks the key of this version.
    #[error("encryption_keys has no key of version {0}")]
    MissingKey(u32),
    /// The tag does not match.
    #[error("its ciphertext was changed, or the key of version {0} is not the one that encrypted it")]
    NotAuthentic(u32),
    /// It cannot be parsed.
    #[error("its ciphertext was changed, or is in the format of a later sidekiq-oxide")]
    Malformed,
}

/// The keys by version, of which the highest encrypts. It has no lock, so a forked child can go on using it.
pub struct Keyring(BTreeMap<u32, Key>);

struct Key {
    // "Less safe" is ring's name for a key whose caller brings the nonces.
    cipher: LessSafeKey,
    digest: hmac::Key,
}

impl Keyring {
    /// Each key has 32 bytes.
    pub fn new(keys: impl IntoIterator<Item = (u32, Vec<u8>)>) -> Result<Self> {
        let keys = keys.into_iter().map(|(version, bytes)| {
            let cipher = UnboundKey::new(&AES_256_GCM, &bytes)
                .map_err(|_| Error::Setting(format!("the encryption key of version {version} must have 32 bytes")))?;
            // No key should serve two algorithms, so the digests get one that is derived from it.
            let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &bytes), b"oxide:digest");
            let digest = hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref());
            Ok((version, Key { cipher: LessSafeKey::new(cipher), digest }))
        });
        keys.collect::<Result<_>>().map(Self)
    }

    /// Gives another ciphertext each time.
    pub fn encrypt(&self, mut bytes: Vec<u8>) -> Result<String> {
        let (version, key) = self.highest()?;
        let failed = |_| std::io::Error::other("the arguments could not be encrypted");
        let nonce: [u8; NONCE_LEN] = generate(&SystemRandom::new()).map_err(failed)?.expose();
        let header = format!("{PREFIX}{FORMAT}:{version}");
        let unique = Nonce::assume_unique_for_key(nonce);
        key.cipher.seal_in_place_append_tag(unique, Aad::from(&header), &mut bytes).map_err(failed)?;
        Ok(format!("{header}:{}", BASE64_STANDARD.encode([&nonce[..], &bytes].concat())))
    }

    /// Uses the key that the ciphertext names.
    pub fn decrypt(&self, ciphertext: &str) -> Result<Vec<u8>, DecryptionError> {
        let parts = Parts::of(ciphertext).filter(|parts| parts.format == FORMAT);
        let Parts { header, version, mut bytes, .. } = parts.ok_or(DecryptionError::Malformed)?;
        let key = self.0.get(&version).ok_or(DecryptionError::MissingKey(version))?;
        let (nonce, encrypted) = bytes.split_first_chunk_mut().ok_or(DecryptionError::Malformed)?;
        let plain = key.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(header), encrypted);
        plain.map(|plain| plain.to_vec()).map_err(|_| DecryptionError::NotAuthentic(version))
    }

    /// A keyed hash. With a plain one, whoever reads Redis could try every card number against a unique lock's name.
    pub fn digest(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(hmac::sign(&self.highest()?.1.digest, bytes).as_ref().to_vec())
    }

    fn highest(&self) -> Result<(&u32, &Key)> {
        self.0.last_key_value().ok_or_else(|| Error::Setting("encryption_keys has no key".into()))
    }
}

/// Whether the text has all the parts of a ciphertext, whichever key and format it names.
pub fn is_well_formed(text: &str) -> bool {
    Parts::of(text).is_some_and(|parts| parts.bytes.len() > NONCE_LEN + AES_256_GCM.tag_len())
}

struct Parts<'a> {
    /// All that stands before the Base64.
    header: &'a str,
    format: &'a str,
    version: u32,
    bytes: Vec<u8>,
}

impl<'a> Parts<'a> {
    fn of(ciphertext: &'a str) -> Option<Self> {
        let (header, body) = ciphertext.rsplit_once(':')?;
        let (format, version) = header.strip_prefix(PREFIX)?.split_once(':')?;
        Some(Self { header, format, version: version.parse().ok()?, bytes: BASE64_STANDARD.decode(body).ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keyring(versions: &[u8]) -> Result<Keyring> {
        Keyring::new(versions.iter().map(|&version| (version.into(), vec![version; 32])))
    }

    #[test]
    fn the_highest_key_encrypts_and_any_decrypts() -> Result<()> {
        let (old, rotated) = (keyring(&[9])?, keyring(&[10, 9])?);
        assert_eq!(rotated.decrypt(&old.encrypt(b"secret".into())?), Ok(b"secret".into()));
        assert_eq!(old.decrypt(&rotated.encrypt(b"secret".into())?), Err(DecryptionError::MissingKey(10)));
        Ok(())
    }

    #[test]
    fn no_changed_or_cut_ciphertext_decrypts() -> Result<()> {
        let keys = keyring(&[1, 2])?;
        let ciphertext = keys.encrypt(b"secret".into())?;
        assert_ne!(ciphertext, keys.encrypt(b"secret".into())?);
        for (index, character) in ciphertext.char_indices() {
            let mut changed = ciphertext.clone();
            changed.replace_range(index..=index, if character == '1' { "2" } else { "1" });
            assert!(keys.decrypt(&changed).is_err() && keys.decrypt(&ciphertext[..index]).is_err(), "{changed}");
        }
        Ok(())
    }
}

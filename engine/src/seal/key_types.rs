//! Telling a signature that `pipe` cannot check from one that is bad.

use base64::Engine;
use ssh_key::SshSig;

pub(super) const SUPPORTED: &str = "sign with an Ed25519 or ECDSA key, or an RSA key of up to 8192 bits";

/// The sizes that the `rsa` crate checks. OpenSSH makes up to 16384 bits.
const RSA_BITS: std::ops::RangeInclusive<u32> = 1024..=8192;

/// What made an armoured signature, if that is a kind of key that OpenSSH has and `pipe` does not.
pub(super) fn unsupported(pem: &[u8]) -> Option<String> {
    let name = key_type(pem)?;
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-@.".contains(&byte));
    match &*name {
        "ssh-rsa" => {
            let signature = SshSig::from_pem(pem).ok()?;
            let modulus = signature.public_key().rsa()?.n().as_bytes();
            let digits = modulus.strip_prefix(&[0]).unwrap_or(modulus);
            let bits = digits.len() as u32 * 8 - digits.first()?.leading_zeros();
            (!RSA_BITS.contains(&bits)).then(|| format!("an RSA key of {bits} bits"))
        }
        "ssh-dss" => Some("a DSA key".to_owned()),
        "sk-ssh-ed25519@openssh.com" | "sk-ecdsa-sha2-nistp256@openssh.com" => None,
        _ if name.ends_with("-cert-v01@openssh.com") => Some("a certificate".to_owned()),
        _ => (is_plain && name.ends_with("@openssh.com")).then(|| format!("a key of type {name}")),
    }
}

/// A signature starts with `SSHSIG`, a version, the length of its key, and then the key's type after its length.
fn key_type(pem: &[u8]) -> Option<String> {
    let text: String = str::from_utf8(pem).ok()?.lines().filter(|line| !line.starts_with('-')).collect();
    let bytes = base64::engine::general_purpose::STANDARD.decode(text).ok()?;
    let (length, rest) = bytes.strip_prefix(b"SSHSIG")?.get(8..)?.split_first_chunk()?;
    String::from_utf8(rest.get(..u32::from_be_bytes(*length) as usize)?.to_vec()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use ssh_key::public::RsaPublicKey;
    use ssh_key::{Algorithm, HashAlg, LineEnding, Mpint, Signature};

    /// OpenSSH takes minutes to make the largest, so these are only well formed.
    #[test]
    fn an_rsa_key_is_unsupported_only_above_8192_bits() {
        for (bytes, verdict) in [(128, None), (1024, None), (2048, Some("an RSA key of 16384 bits"))] {
            let modulus = vec![0xff; bytes];
            let key = RsaPublicKey::new(
                Mpint::from_bytes(&[1, 0, 1]).unwrap(),
                Mpint::from_bytes(&modulus).unwrap(),
            );
            let made = Signature::new(Algorithm::Rsa { hash: Some(HashAlg::Sha512) }, modulus).unwrap();
            let signature = SshSig::new(key.unwrap().into(), "pipe-seal", HashAlg::Sha512, made).unwrap();
            assert_eq!(unsupported(signature.to_pem(LineEnding::LF).unwrap().as_bytes()).as_deref(), verdict);
        }
    }
}

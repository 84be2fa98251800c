//! SSH signatures of a seal's bytes, and whose to accept.

use super::{Checker, Depth, Export, Seal, bundle};
use super::{key_types, signers};
use crate::{Error, Project, Result};
use pipe_store::Access;
use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(super) const NAMESPACE: &str = "pipe-seal";

/// On what grounds someone else's seal may be believed or run.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    pub blindly: bool,
    /// In OpenSSH's allowed_signers format.
    pub signers: Option<PathBuf>,
}

impl Trust {
    /// Fails if the signers' file cannot be read, or has a malformed line.
    pub(crate) fn check_signers(&self) -> Result<()> {
        self.signers.iter().try_for_each(|path| signers::allowed(path, &read(path)?).map(drop))
    }

    /// With signers, one of them must have signed. Without, a bundle needs `--trust`.
    pub(crate) fn accept(&self, seal: &Seal) -> Result<()> {
        let Some(path) = &self.signers else {
            let error = Error::refused(
                "this bundle is not trusted: its results could be made up, and a replay runs its author's commands as you",
            );
            let error = error.hint(
                "pass `--signers FILE` with their key, or `--trust`; `verify --no-replay` runs nothing",
            );
            return if self.blindly || !seal.is_from_bundle() { Ok(()) } else { Err(error) };
        };
        let (allowed, signatures) = (signers::allowed(path, &read(path)?)?, seal.signatures()?);
        let signer = allowed.iter().find(|signer| {
            signatures.iter().any(|signature| signature.public_key() == signer.key.key_data())
        });
        let signers::Signer { principals, .. } = signer.ok_or_else(|| {
            Error::refused(format!("no key in {} has signed the seal {}", path.display(), seal.id.short()))
                .hint("its author signs it with `pipe sign --key FILE`, and exports it after that")
        })?;
        tracing::info!("seal {} is signed by {principals}", seal.id.short());
        Ok(())
    }
}

fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path)
        .map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display())))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

impl Seal {
    /// Each is checked against its own key. One by a kind of key that is not supported counts for nothing.
    pub fn signatures(&self) -> Result<Vec<SshSig>> {
        let mut checked = Vec::new();
        for pem in self.store.signatures(self.id)? {
            match key_types::unsupported(&pem) {
                Some(key) => tracing::warn!(
                    "a signature of the seal {} is ignored: it was made with {key}, which pipe does not support",
                    self.id.short()
                ),
                None => checked.push(self.check_signature(&pem)?),
            }
        }
        Ok(checked)
    }

    fn check_signature(&self, pem: &[u8]) -> Result<SshSig> {
        let bad = |error: ssh_key::Error| {
            Error::damage(format!("a signature of the seal {} is bad: {error}", self.id.short()))
        };
        let signature = SshSig::from_pem(pem).map_err(bad)?;
        PublicKey::from(signature.public_key().clone())
            .verify(NAMESPACE, &self.bytes, &signature)
            .map_err(bad)?;
        Ok(signature)
    }
}

impl Project {
    /// Signs a seal with `key`, or adds a signature made by `ssh-keygen -Y sign`. A bundle is
    /// written again with it. Gives the paths of what was signed and of the signature.
    pub fn sign(
        &self,
        name: Option<&str>,
        key: Option<&Path>,
        made: Option<&Path>,
    ) -> Result<(PathBuf, PathBuf)> {
        let seal = self.seal(name, Access::Write)?;
        Checker::new(self).check(&seal, Depth::Records)?;
        let pem = match (key, made) {
            (Some(key), None) => sign(key, &seal.bytes)?,
            (None, Some(made)) => read(made)?,
            _ => return Err(Error::usage("give one of `--key` and `--signature`")),
        };
        if let Some(key) = key_types::unsupported(pem.as_bytes()) {
            let error =
                Error::usage(format!("the signature was made with {key}, which pipe does not support"));
            return Err(error.hint(key_types::SUPPORTED));
        }
        seal.check_signature(pem.as_bytes())?;
        let signature = seal.store.put_signature(seal.id, pem.as_bytes())?;
        let Some(bundle) = name.filter(|_| seal.is_from_bundle()).map(PathBuf::from) else {
            return Ok((seal.store.seal_path(seal.id), signature));
        };
        bundle::pack(
            self,
            &seal,
            &bundle,
            &Export { thin: seal.thin, logs: true, with_holdout: true },
            true,
        )?;
        Ok((bundle.clone(), bundle))
    }
}

fn sign(path: &Path, bytes: &[u8]) -> Result<String> {
    let unusable = |why: String| {
        Error::usage(format!("cannot sign with {}: {why}", path.display()))
            .hint("give a private key made by ssh-keygen")
    };
    let key = PrivateKey::from_openssh(read(path)?).ok().filter(|key| !key.is_encrypted());
    let made = key.and_then(|key| key.sign(NAMESPACE, HashAlg::Sha512, bytes).ok());
    if let Some(made) = made {
        return made.to_pem(LineEnding::LF).map_err(|error| unusable(error.to_string()));
    }
    // Passphrases, agents, security keys and other formats are OpenSSH's to deal with.
    let ask = || {
        let mut command = Command::new("ssh-keygen");
        command.args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"]).arg(path);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let _ = child.stdin.take().map(|mut input| input.write_all(bytes));
        child.wait_with_output()
    };
    match ask().map_err(|error| unusable(format!("cannot run ssh-keygen: {error}")))? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        _ => Err(unusable("ssh-keygen rejected it".to_owned())),
    }
}

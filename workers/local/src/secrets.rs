use std::{fs, io, path::PathBuf};

use ebbway_crds::{SecretRef, Secrets};

#[derive(Clone, Default, clap::Args)]
pub struct SecretFolder {
    /// The folder of secrets, with each in the file NAME/KEY
    #[arg(long, value_name = "DIR", default_value = "/var/run/secrets/ebbway")]
    secrets: PathBuf,
}

impl Secrets for SecretFolder {
    fn read(&self, secret: &SecretRef) -> io::Result<String> {
        let path = self.secrets.join(&secret.name).join(&secret.key);
        let unreadable = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot read the secret {}: {error}", path.display()))
        };
        Ok(fs::read_to_string(&path).map_err(unreadable)?.trim_end_matches(['\r', '\n']).into())
    }
}

//! The profile that AWS's own tools would use, from `~/.aws/credentials` and `~/.aws/config`.

use anyhow::{Result, anyhow, ensure};
use configparser::ini::Ini;
use hashbrown::HashMap;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use std::path::PathBuf;

const CREDENTIALS: [(&str, AmazonS3ConfigKey); 3] = [
    ("aws_access_key_id", AmazonS3ConfigKey::AccessKeyId),
    ("aws_secret_access_key", AmazonS3ConfigKey::SecretAccessKey),
    ("aws_session_token", AmazonS3ConfigKey::Token),
];
const PLACES: [(&str, AmazonS3ConfigKey); 2] =
    [("region", AmazonS3ConfigKey::Region), ("endpoint_url", AmazonS3ConfigKey::Endpoint)];
/// Ways of getting keys that take AWS's own tools.
const INDIRECT: [&str; 4] = ["credential_process", "role_arn", "sso_session", "sso_start_url"];

#[derive(Default)]
pub struct Profile(HashMap<String, String>);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn section(variable_name: &str, usual_file: &str, name: &str) -> Result<Option<Profile>> {
    let usual = || Some(std::env::home_dir()?.join(".aws").join(usual_file));
    let file = variable(variable_name).map(PathBuf::from).or_else(usual).unwrap_or_default();
    let Ok(text) = std::fs::read_to_string(&file) else { return Ok(None) };
    // The parser's own message may quote a secret.
    let mut sections =
        Ini::new_cs().read(text).map_err(|_| anyhow!("cannot parse {}", file.display()))?;
    let with_value = |(key, value): (String, Option<String>)| Some((key, value?));
    Ok(sections.remove(name).map(|keys| Profile(keys.into_iter().filter_map(with_value).collect())))
}

impl Profile {
    pub fn load() -> Result<Profile> {
        let name = variable("AWS_PROFILE").unwrap_or("default".into());
        let heading = if name == "default" { name.clone() } else { format!("profile {name}") };
        let found = [
            section("AWS_CONFIG_FILE", "config", &heading)?,
            section("AWS_SHARED_CREDENTIALS_FILE", "credentials", &name)?,
        ];
        let exists = name == "default" || found.iter().any(Option::is_some);
        ensure!(exists, "there is no AWS profile '{name}'");
        Ok(Profile(found.into_iter().flatten().flat_map(|profile| profile.0).collect()))
    }

    pub fn secrets(&self) -> impl Iterator<Item = String> {
        CREDENTIALS.iter().filter_map(|(name, _)| self.0.get(*name).cloned())
    }

    pub fn ca_bundle(&self) -> Option<PathBuf> {
        variable("AWS_CA_BUNDLE").or(self.0.get("ca_bundle").cloned()).map(PathBuf::from)
    }

    /// Fills in what the environment left unset. Credentials all come from one place.
    pub fn complete(&self, mut s3: AmazonS3Builder) -> Result<AmazonS3Builder> {
        let has = |key| s3.get_config_value(&key).is_some();
        let has_own = has(AmazonS3ConfigKey::AccessKeyId) || has(AmazonS3ConfigKey::RoleArn);
        let is_indirect = INDIRECT.iter().any(|name| self.0.contains_key(*name));
        ensure!(
            has_own || !is_indirect || variable("AWS_PROFILE").is_none(),
            "the AWS profile holds no keys; set them with `aws configure export-credentials`"
        );
        for (name, key) in CREDENTIALS.iter().filter(|_| !has_own).chain(&PLACES) {
            if let (None, Some(value)) = (s3.get_config_value(key), self.0.get(*name)) {
                s3 = s3.with_config(*key, value);
            }
        }
        Ok(s3)
    }
}

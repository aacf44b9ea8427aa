//! Turns the remote settings into an `object_store` client.

use super::profile::Profile;
use super::transport::Connector;
use anyhow::{Context, Result, bail, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::http::HttpBuilder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use std::sync::Arc;
use std::time::Duration;
use url::Url;

#[derive(Clone)]
pub struct RemoteSettings {
    pub url: Url,
    pub read_only: bool,
    pub token: Option<String>,
    /// How long a link may wait for it in all, beyond the time that its hits have saved.
    pub timeout: Duration,
    /// Whether S3 credentials may come from the cloud's metadata service.
    pub instance_credentials: bool,
}

impl RemoteSettings {
    /// Errors never repeat `text`, which may hold a password.
    pub fn parse_url(text: &str) -> Result<Url> {
        let url = Url::parse(text).context("expected a URL such as file:///shared/offlink")?;
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "the URL may hold no credentials or query; use OFFLINK_REMOTE_TOKEN or AWS_*"
        );
        match url.scheme() {
            "file" if url.to_file_path().is_err() => bail!("a directory is written file:///path"),
            "file" | "http" | "https" | "s3" => Ok(url),
            _ => bail!("the URL must begin with file://, http://, https:// or s3://"),
        }
    }

    /// Servers may quote our credentials in their error messages.
    pub(super) fn redact(&self, message: String) -> String {
        let aws = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
        let secrets =
            aws.iter().filter_map(|name| std::env::var(name).ok()).chain(self.token.clone());
        let profile = Profile::load().unwrap_or_default();
        let secrets = secrets.chain(profile.secrets());
        secrets.filter(|s| !s.is_empty()).fold(message, |text, secret| text.replace(&secret, "***"))
    }

    pub(super) fn connect(&self) -> Result<Arc<dyn ObjectStore>> {
        let retry = RetryConfig {
            backoff: BackoffConfig {
                init_backoff: Duration::from_millis(50),
                ..Default::default()
            },
            max_retries: 2,
            retry_timeout: self.timeout,
        };
        let prefix = object_store::path::Path::from_url_path(self.url.path())?;
        Ok(match self.url.scheme() {
            "file" => Arc::new(PrefixStore::new(LocalFileSystem::new(), prefix)),
            "s3" => {
                let profile = Profile::load()?;
                let s3 = profile.complete(AmazonS3Builder::from_env())?;
                let has = |key| s3.get_config_value(&key).is_some();
                // Given neither, the library would go to the metadata service by itself.
                let has_credentials = has(AmazonS3ConfigKey::AccessKeyId)
                    || has(AmazonS3ConfigKey::WebIdentityTokenFile)
                        && has(AmazonS3ConfigKey::RoleArn);
                let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
                let endpoint = endpoint.iter().find_map(|key| s3.get_config_value(key));
                let is_plain = endpoint.is_some_and(|url| url.starts_with("http:"));
                let connector = Connector {
                    headers: HeaderMap::new(),
                    needs_tls: !is_plain || has(AmazonS3ConfigKey::RoleArn),
                    ca_bundle: profile.ca_bundle(),
                };
                let bucket = s3
                    .with_skip_signature(!has_credentials && !self.instance_credentials)
                    .with_bucket_name(self.url.host_str().context("the URL names no bucket")?)
                    .with_retry(retry)
                    .with_http_connector(connector)
                    .build()?;
                Arc::new(PrefixStore::new(bucket, prefix))
            }
            _ => {
                let mut headers = HeaderMap::new();
                if let Some(token) = &self.token {
                    let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))?;
                    bearer.set_sensitive(true);
                    headers.insert(AUTHORIZATION, bearer);
                }
                // The library's listings go wrong below any URL but the server's root.
                let http = HttpBuilder::new().with_url(self.url.join("/")?).with_retry(retry);
                let needs_tls = self.url.scheme() == "https";
                let connector = Connector { headers, needs_tls, ca_bundle: None };
                Arc::new(PrefixStore::new(http.with_http_connector(connector).build()?, prefix))
            }
        })
    }
}

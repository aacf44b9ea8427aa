//! The HTTP client under both the HTTP and the S3 remote.

use super::MAX_ENTRY;
use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::header::{CONTENT_LENGTH, HeaderMap};
use reqwest::{Certificate, NoProxy, Proxy};
use std::path::PathBuf;
use std::time::Duration;

/// The client reads these by itself, as it does `NO_PROXY`, `SSL_CERT_FILE` and `SSL_CERT_DIR`.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

/// Makes a client that follows no redirect, so that it talks only to the host that the user named.
#[derive(Debug)]
pub struct Connector {
    pub headers: HeaderMap,
    pub needs_tls: bool,
    /// Certificates to trust besides the system's.
    pub ca_bundle: Option<PathBuf>,
}

impl Connector {
    fn client(&self, options: &ClientOptions) -> Result<reqwest::Client> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let option = |key| options.get_config_value(&key);
        let mut builder = reqwest::Client::builder()
            .default_headers(self.headers.clone())
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(300));

        let proxy = option(ClientConfigKey::ProxyUrl);
        if let Some(url) = &proxy {
            let exceptions = option(ClientConfigKey::ProxyExcludes);
            let exceptions = exceptions.and_then(|hosts| NoProxy::from_string(&hosts));
            builder = builder.proxy(Proxy::all(url)?.no_proxy(exceptions));
        }
        // Reading the system's certificates takes longer than most look-ups.
        let mut proxies = PROXY_VARIABLES.iter().flat_map(std::env::var).chain(proxy);
        if !self.needs_tls && !proxies.any(|url| url.starts_with("https:")) {
            return Ok(builder.tls_certs_only([]).build()?);
        }
        let mut trusted = option(ClientConfigKey::ProxyCaCertificate).unwrap_or_default();
        if let Some(file) = &self.ca_bundle {
            let bundle = std::fs::read_to_string(file);
            trusted += "\n";
            trusted += &bundle.map_err(|error| anyhow::anyhow!("{}: {error}", file.display()))?;
        }
        let trusted = Certificate::from_pem_bundle(trusted.as_bytes()).context("a certificate")?;
        Ok(builder.tls_certs_merge(trusted).build()?)
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let failed = |error: anyhow::Error| object_store::Error::Generic {
            store: "HTTP",
            source: error.into(),
        };
        Ok(HttpClient::new(WithLengths(self.client(options).map_err(failed)?)))
    }
}

/// `object_store` insists on `Content-Length`, which an answer in chunks lacks.
#[derive(Debug)]
struct WithLengths(reqwest::Client);

#[async_trait::async_trait]
impl HttpService for WithLengths {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.call(request).await?;
        if response.headers().contains_key(CONTENT_LENGTH) {
            return Ok(response);
        }
        let (mut head, body) = response.into_parts();
        let (mut chunks, mut bytes) = (body.bytes_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() as u64 > MAX_ENTRY {
                let too_large = std::io::Error::other("an answer is larger than 512 MiB");
                return Err(HttpError::new(HttpErrorKind::Decode, too_large));
            }
        }
        head.headers.insert(CONTENT_LENGTH, bytes.len().into());
        Ok(HttpResponse::from_parts(head, bytes.into()))
    }
}

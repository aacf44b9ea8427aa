//! The remote tier: the same blob files, in a shared directory, on an HTTP server or in S3.
//!
//! Requests run in the background. A link waits for them only out of a small allowance of time,
//! which each hit tops up by the time that it saved, so a bad remote can cost little.

mod backend;
mod profile;
mod transport;

pub use backend::RemoteSettings;

use super::blob::{self, Blob};
use super::eviction::{Limits, Pruned};
use super::store::{self, Entry};
use crate::lock;
use anyhow::{Result, anyhow, ensure};
use blake3::Hash;
use futures_util::{StreamExt, TryStreamExt, stream};
use hashbrown::HashMap;
use object_store::{ObjectStore, ObjectStoreExt, path::Path};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::JoinHandle;

const REQUESTS_AT_ONCE: usize = 32;
/// The largest remote entry, compressed or not.
const MAX_ENTRY: u64 = 512 << 20;

/// A blob's file, and its checked contents.
type Fetched = Option<(Vec<u8>, Blob)>;

pub struct Remote {
    client: Arc<Client>,
    /// Started by the first request, so that a local hit pays nothing. Never dropped, as that
    /// would wait for requests that hang.
    runtime: OnceLock<Option<&'static Runtime>>,
    /// `None` once the answer has been taken.
    downloads: Mutex<HashMap<Hash, Option<JoinHandle<Fetched>>>>,
    uploads: Mutex<Vec<JoinHandle<()>>>,
    allowance: Mutex<Duration>,
}

struct Client {
    settings: RemoteSettings,
    store: OnceCell<Arc<dyn ObjectStore>>,
    requests: Semaphore,
    outcome: Mutex<Outcome>,
}

#[derive(Default)]
struct Outcome {
    counts: BTreeMap<&'static str, u64>,
    complaint: Option<String>,
}

impl Client {
    async fn store(&self) -> Result<&Arc<dyn ObjectStore>> {
        self.store.get_or_try_init(async || self.settings.connect()).await
    }

    fn count(&self, name: &'static str) {
        *lock(&self.outcome).counts.entry(name).or_default() += 1;
    }

    fn describe(&self, error: &anyhow::Error) -> String {
        let reason = self.settings.redact(error.root_cause().to_string());
        let reason: String = reason.chars().take_while(|c| !c.is_control()).take(240).collect();
        format!("remote cache {}: {reason}", self.settings.url)
    }

    fn complain(&self, error: &anyhow::Error) {
        self.count("errors");
        lock(&self.outcome).complaint.get_or_insert_with(|| self.describe(error));
    }

    /// Refuses all further requests of this link.
    fn give_up(&self, error: &anyhow::Error) {
        if !self.requests.is_closed() {
            self.requests.close();
            self.complain(error);
        }
    }

    async fn download(&self, key: &Hash) -> Result<Option<Vec<u8>>> {
        let _turn = self.requests.acquire().await?;
        let response = match self.store().await?.get(&store::relative_path(key).into()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            response => response?,
        };
        let too_large = "an entry is larger than 512 MiB";
        ensure!(response.meta.size <= MAX_ENTRY, too_large);
        let (mut chunks, mut bytes) = (response.into_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await? {
            bytes.extend_from_slice(&chunk);
            ensure!(bytes.len() as u64 <= MAX_ENTRY, too_large);
        }
        Ok(Some(bytes))
    }

    async fn fetch(&self, key: &Hash) -> Fetched {
        let Some(bytes) = self.download(key).await.inspect_err(|e| self.give_up(e)).ok()? else {
            self.count("misses");
            return None;
        };
        // Damage does not end the use of the remote: our upload replaces the entry.
        let complain = |error: &anyhow::Error| {
            let entry = if error.is::<blob::Damaged>() { "a damaged entry" } else { "an entry" };
            self.complain(&anyhow!("ignored {entry} ({error})"));
        };
        let blob = blob::decode(&bytes, key, MAX_ENTRY).inspect_err(complain).ok()?;
        self.count("hits");
        Some((bytes, blob))
    }

    async fn upload(&self, key: &Hash, file: PathBuf) -> Result<()> {
        let _turn = self.requests.acquire().await?;
        // It may have been evicted already.
        let Ok(bytes) = std::fs::read(file) else { return Ok(()) };
        if blob::Header::read(&bytes[..]).is_ok_and(|header| header.payload_len() <= MAX_ENTRY) {
            self.store().await?.put(&store::relative_path(key).into(), bytes.into()).await?;
            self.count("uploads");
        }
        Ok(())
    }

    /// Lists a directory at a time, as WebDAV servers refuse to list a tree.
    async fn entries(&self) -> Result<Vec<Entry>> {
        let store = self.store().await?;
        let dirs = store.list_with_delimiter(Some(&"blobs".into())).await?.common_prefixes;
        let listings = stream::iter(&dirs).map(|dir| store.list_with_delimiter(Some(dir)));
        let listings: Vec<_> = listings.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await?;
        let files = listings.into_iter().flat_map(|listing| listing.objects);
        let entry = |file: object_store::ObjectMeta| {
            let key = store::key_of(file.location.as_ref().as_ref())?;
            let last_used = file.last_modified.into();
            Some(Entry {
                key,
                stage: String::new(),
                size: file.size,
                last_used,
                cost: Duration::ZERO,
            })
        };
        Ok(files.filter_map(entry).collect())
    }

    async fn prune(&self, limits: Limits, dry_run: bool) -> Result<Pruned> {
        ensure!(dry_run || !self.settings.read_only, "it is set to be read-only");
        let mut entries = self.entries().await?;
        entries.sort_by_key(|entry| entry.last_used);
        let (victims, pruned) = limits.victims(&entries, entries.iter().map(|e| e.size).sum());
        let paths: Vec<_> =
            victims.iter().map(|e| Ok(Path::from(store::relative_path(&e.key)))).collect();
        if !dry_run {
            let mut deletions = self.store().await?.delete_stream(stream::iter(paths).boxed());
            while let Some(result) = deletions.next().await {
                match result {
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(pruned)
    }
}

impl Remote {
    pub(super) fn new(settings: RemoteSettings) -> Remote {
        Remote {
            allowance: Mutex::new(settings.timeout),
            client: Arc::new(Client {
                settings,
                store: OnceCell::new(),
                requests: Semaphore::new(REQUESTS_AT_ONCE),
                outcome: Mutex::default(),
            }),
            runtime: OnceLock::new(),
            downloads: Mutex::default(),
            uploads: Mutex::default(),
        }
    }

    pub fn settings(&self) -> &RemoteSettings {
        &self.client.settings
    }

    fn runtime(&self) -> Option<&'static Runtime> {
        *self.runtime.get_or_init(|| {
            let built =
                tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
            let runtime = built.map_err(|error| self.client.give_up(&error.into())).ok()?;
            Some(Box::leak(Box::new(runtime)))
        })
    }

    /// Starts a download, unless this link has asked for `key` before.
    pub(super) fn request(&self, key: &Hash) {
        let (client, key) = (self.client.clone(), *key);
        let start = || Some(self.runtime()?.spawn(async move { client.fetch(&key).await }));
        lock(&self.downloads).entry(key).or_insert_with(start);
    }

    pub(super) fn take(&self, key: &Hash) -> Fetched {
        self.request(key);
        let download = lock(&self.downloads).get_mut(key)?.take()?;
        let (bytes, blob) = self.wait(download)??;
        *lock(&self.allowance) += blob.cost;
        Some((bytes, blob))
    }

    pub(super) fn upload(&self, key: &Hash, file: PathBuf) {
        let (client, key) = (self.client.clone(), *key);
        if let Some(runtime) = self.runtime().filter(|_| !client.settings.read_only) {
            lock(&self.uploads).push(runtime.spawn(async move {
                client.upload(&key, file).await.unwrap_or_else(|error| client.give_up(&error));
            }));
        }
    }

    /// Waiters take turns, so that the allowance is spent in wall-clock time.
    fn wait<T>(&self, task: JoinHandle<T>) -> Option<T> {
        let mut allowance = lock(&self.allowance);
        let patience = if self.client.requests.is_closed() { Duration::ZERO } else { *allowance };
        if patience.is_zero() && !task.is_finished() {
            return None;
        }
        let began = Instant::now();
        let result = self.runtime()?.block_on(async { tokio::time::timeout(patience, task).await });
        *allowance = allowance.saturating_sub(began.elapsed());
        if allowance.is_zero() {
            self.client.give_up(&anyhow!("too slow; going on without it"));
        }
        result.ok()?.ok()
    }

    /// Waits for uploads, and returns the counts and the first complaint.
    pub(super) fn settle(&self) -> (BTreeMap<&'static str, u64>, Option<String>) {
        {
            let mut allowance = lock(&self.allowance);
            *allowance = self.settings().timeout.min(*allowance);
        }
        for upload in std::mem::take(&mut *lock(&self.uploads)) {
            self.wait(upload);
        }
        let outcome = std::mem::take(&mut *lock(&self.client.outcome));
        (outcome.counts, outcome.complaint)
    }

    fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let runtime = self.runtime().ok_or_else(|| anyhow!("cannot start threads"))?;
        runtime.block_on(work).map_err(|error| anyhow!(self.client.describe(&error)))
    }

    /// Evicts the entries that were uploaded longest ago.
    pub fn prune(&self, limits: Limits, dry_run: bool) -> Result<Pruned> {
        self.block_on(self.client.prune(limits, dry_run))
    }

    /// Checks that the remote answers a look-up.
    pub fn probe(&self) -> Result<()> {
        let key = blake3::hash(b"probe");
        self.block_on(async {
            tokio::time::timeout(self.settings().timeout, self.client.download(&key))
                .await?
                .map(drop)
        })
    }
}

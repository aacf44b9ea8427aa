//! The `summary` stage: each bitcode module, printed as text and parsed.

use super::image_link::ImageLink;
use super::selection::Taken;
use crate::cache::{Key, Kind};
use crate::exec::in_parallel;
use crate::format::bitcode;
use crate::ir::{self, Listing, Summary};
use crate::obstacle::Obstacle;
use crate::sched::backend::Reader;
use crate::{kinds, lock};
use anyhow::{Context, Result};
use bstr::BString;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// Larger modules would take far more memory as text than they save time.
const MAX_MODULE: u64 = 256 << 20;
/// How much bitcode is read in one go.
const MAX_BATCH: u64 = 4 << 20;
/// How many bytes of listings stay in memory for the next unit. The others are loaded again.
const MAX_KEPT: usize = 128 << 20;

pub struct Summaries<'a> {
    link: &'a ImageLink<'a>,
    reader: Reader,
    /// Numbered as the resolution numbers them.
    pub modules: Vec<Taken<'a>>,
    loaded: Vec<Mutex<Weak<Listing>>>,
    /// The listings that were loaded last, and their size in all.
    kept: Mutex<(VecDeque<Arc<Listing>>, usize)>,
}

impl<'a> Summaries<'a> {
    pub fn new(link: &'a ImageLink<'a>, modules: Vec<Taken<'a>>) -> Result<Self> {
        let loaded = modules.iter().map(|_| Mutex::default()).collect();
        Ok(Summaries {
            link,
            reader: Reader::of(link.session)?,
            modules,
            loaded,
            kept: Mutex::default(),
        })
    }

    /// Names what reads the modules, on which their text depends.
    pub fn reader_identity(&self) -> blake3::Hash {
        self.reader.tool.identity()
    }

    pub fn key(&self, kind: &'static Kind, module: &blake3::Hash) -> Key {
        kind.key().field("LLVM", &self.reader_identity()).field("module", module).finish()
    }

    fn key_of(&self, kind: &'static Kind, module: usize) -> Key {
        self.key(kind, &self.modules[module].module.scanned().hash)
    }

    fn size(&self, module: usize) -> u64 {
        self.modules[module].module.scanned().size
    }

    pub fn all(&self) -> Result<Vec<Summary>> {
        let (session, jobs) = (self.link.session, self.link.session.jobs.limit());
        let numbers: Vec<_> = (0..self.modules.len()).collect();
        let look_up = |module: &usize| {
            let refused =
                (self.size(*module) > MAX_MODULE).then(|| Summary::refused(Obstacle::HugeModule));
            Ok(refused.or_else(|| session.cache.get(&self.key_of(&kinds::SUMMARY, *module))))
        };
        let mut summaries = in_parallel(jobs, &numbers, look_up)?;
        let mut missing: Vec<_> =
            numbers.into_iter().filter(|module| summaries[*module].is_none()).collect();
        missing.sort_by_key(|module| std::cmp::Reverse(self.size(*module)));

        let most = self.reader.batch_size().min(missing.len().div_ceil(jobs));
        let share = MAX_BATCH
            .min(missing.iter().map(|module| self.size(*module)).sum::<u64>() / jobs as u64);
        let mut batches = Vec::<(Vec<_>, u64)>::new();
        for module in missing {
            match batches
                .last_mut()
                .filter(|(batch, size)| batch.len() < most * 2 - 1 && *size < share)
            {
                Some((batch, size)) => {
                    batch.push(module);
                    *size += self.size(module);
                }
                None => batches.push((vec![module], self.size(module))),
            }
        }
        let read = in_parallel(jobs, &batches, |(batch, _)| {
            Ok(self.read(batch, true)?.into_iter().map(|(summary, _)| summary).collect::<Vec<_>>())
        })?;
        for (module, summary) in
            batches.iter().flat_map(|(batch, _)| batch).zip(read.into_iter().flatten())
        {
            summaries[*module] = Some(summary);
        }
        Ok(summaries.into_iter().flatten().collect())
    }

    /// Has LLVM print modules, parses that, and stores the results.
    fn read(&self, batch: &[usize], is_counted: bool) -> Result<Vec<(Summary, Arc<Listing>)>> {
        let (link, session) = (self.link, self.link.session);
        let slot =
            session.jobs.acquire(40 * batch.iter().map(|module| self.size(*module)).sum::<u64>());
        let origins: Vec<_> =
            batch.iter().map(|module| link.origin(self.modules[*module].module)).collect();
        let origins = crate::ui::abridged(&origins, 3);
        let (_span, began) = (session.recorder.span("summary", &origins), Instant::now());
        let bytes = batch.iter().map(|module| self.modules[*module].module.bytes(session, &slot));
        let bytes: Vec<BString> = bytes.collect::<Result<_>>()?;
        let is_linked_last: Vec<_> =
            bytes.iter().map(|code| bitcode::has_summary(code).unwrap_or(false)).collect();
        let texts = self.reader.read(session, &slot, &link.target.triple, bytes);
        let texts = texts.context("in its device code").context(origins)?;

        let mut results = Vec::new();
        for ((module, text), is_linked_last) in batch.iter().zip(texts).zip(is_linked_last) {
            let (mut summary, listing) = ir::parse(&text);
            summary.is_linked_last = is_linked_last;
            if summary.obstacle.is_none() && !summary.agrees_with(self.modules[*module].symbols) {
                summary = Summary::refused(Obstacle::UnknownIr);
            }
            let cost = began.elapsed() / batch.len() as u32;
            if is_counted {
                session.cache.count_miss(&kinds::SUMMARY, cost);
            }
            if session.tools_are_unchanged() {
                session.cache.put(&self.key_of(&kinds::SUMMARY, *module), &summary, cost);
                session.cache.put(&self.key_of(&kinds::LISTING, *module), &listing, Duration::ZERO);
            }
            let listing = self.keep(listing);
            if let Ok(mut loaded) = self.loaded[*module].try_lock() {
                *loaded = Arc::downgrade(&listing);
            }
            results.push((summary, listing));
        }
        Ok(results)
    }

    fn keep(&self, listing: Listing) -> Arc<Listing> {
        let (listing, mut kept) = (Arc::new(listing), lock(&self.kept));
        let (listings, size) = &mut *kept;
        *size += listing.size();
        listings.push_back(listing.clone());
        while *size > MAX_KEPT
            && let Some(oldest) = listings.pop_front()
        {
            *size -= oldest.size();
        }
        listing
    }

    pub fn listing(&self, module: usize) -> Result<Arc<Listing>> {
        let mut loaded = lock(&self.loaded[module]);
        if let Some(listing) = loaded.upgrade() {
            return Ok(listing);
        }
        let listing = match self.link.session.cache.get(&self.key_of(&kinds::LISTING, module)) {
            Some(listing) => self.keep(listing),
            None => self.read(&[module], false)?.remove(0).1,
        };
        *loaded = Arc::downgrade(&listing);
        Ok(listing)
    }
}

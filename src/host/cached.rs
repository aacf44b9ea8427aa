//! A whole link in the cache: its key, and how its results are stored and put back.

use crate::args::Request;
use crate::args::linker::Role;
use crate::cache::{Cache, Finished, Key};
use crate::elf_linker;
use crate::exec::Printed;
use crate::kinds;
use crate::output::{Destination, OutputFile};
use crate::report::{Evidence, Recorder};
use crate::session::Session;
use crate::settings::Settings;
use crate::stage::{Basis, Uncacheable};
use crate::toolchain::environment;
use anyhow::Result;
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

/// All that a link leaves behind.
pub struct Results {
    /// The program and its map, which may be of any size.
    pub linked: Vec<(Destination, Finished)>,
    pub side_files: Vec<OutputFile>,
    pub printed: Printed,
    /// How long the host link took, which is all that a hit saves while the images are cached.
    pub cost: Duration,
}

/// [`Results`] as an entry. Each linked file is an entry of its own.
#[derive(Serialize, Deserialize)]
struct Stored {
    linked: Vec<Destination>,
    side_files: Vec<OutputFile>,
    printed: Printed,
}

fn file_key(link: &Key, file: &Destination) -> Key {
    kinds::LINKED_FILE
        .key()
        .field("link", &link.hash)
        .field("file", file.path().as_os_str())
        .finish()
}

/// Everything that is known of a link before any file is read.
pub fn base_key(request: &Request, clang: &Path, settings: &Settings) -> Result<Key> {
    Ok(kinds::HOST_LINK
        .key()
        .field("arguments", &request.words)
        .field("targets", &request.wanted_targets)
        .field("directory", std::env::current_dir()?.as_os_str())
        .field("environment", &environment::variables(&environment::ALL))
        .field("clang", clang.as_os_str())
        .field("split", &settings.split)
        .finish())
}

/// The parts of [`base_key`], one by one, for `explain`.
pub fn record_base(session: &Session, request: &Request) {
    let recorder = session.recorder;
    let host: HashSet<_> = request.host.args.iter().flat_map(|arg| &arg.words).collect();
    let wrapper = request.words.iter().filter(|word| !host.contains(word));
    let wrapper = wrapper.map(|word| word.display().to_string());
    // An input shows as a file.
    let options = request.host.args.iter().filter(|arg| arg.role != Role::Input);
    let linker = options.map(|arg| arg.words.join(" ".as_ref()).display().to_string());
    wrapper.chain(linker).for_each(|option| recorder.fact(format!("argument {option}"), &()));
    recorder.fact("the command line".into(), &(&request.words, &request.wanted_targets));
    recorder.fact(
        "the working directory".into(),
        std::env::current_dir().unwrap_or_default().as_os_str(),
    );
    recorder.fact("setting OFFLINK_SPLIT".into(), &session.settings.split);
    environment::variables(&environment::ALL)
        .iter()
        .for_each(|(name, value)| recorder.fact(format!("variable {}", name.display()), value));
}

/// Puts a cached link's results in place. Returns whether there were any.
pub fn restore(cache: &Cache, recorder: &Recorder, base: &Key) -> bool {
    let _span = recorder.span("host_link", "look-up");
    let Some((key, _)) = kinds::HOST_LINK.current_key(cache, base) else { return false };
    let write = |stored: &Stored| -> Result<()> {
        stored.side_files.iter().try_for_each(OutputFile::write)?;
        // The program comes last, as build tools take it for the sign of success.
        stored.linked.iter().rev().try_for_each(|file| {
            file.write_with(|sink| cache.get_file(&file_key(&key, file), file.path(), sink))
        })?;
        Ok(stored.printed.show()?)
    };
    let is_whole =
        |stored: &Stored| stored.linked.iter().all(|f| cache.has_file(&file_key(&key, f)));
    // If they cannot be written, the linker will say why in its own words.
    let restored = cache.get_if(&key, |stored| is_whole(stored) && write(stored).is_ok());
    restored.inspect(|_| recorder.result_is(&key)).is_some()
}

/// Stores the results, unless `basis` has a doubt.
pub fn store(
    session: &Session,
    base: &Key,
    basis: &Basis,
    results: Results,
) -> Result<(), Uncacheable> {
    let (cache, Results { linked, side_files, printed, cost }) = (session.cache, results);
    let size = linked.iter().map(|(_, file)| file.size()).sum();
    let Some(packing) = cache.packing_for(size, cost) else {
        // Hashing its inputs would take as long as linking them did.
        let files = basis.read.files.iter().map(Path::new).filter(|file| !session.is_tool(file));
        let stamps = files.filter_map(|file| Some((file, session.watch.stamp(file)?)));
        session.recorder.files(Evidence::Stamps, stamps);
        return Err(Uncacheable::because("a program that links as fast as it copies"));
    };
    // Taken in any case, since it tells `explain` what changed.
    let snapshot = elf_linker::snapshot(session, &basis.read)?;
    if !basis.is_cacheable() {
        return Ok(());
    }
    let key = kinds::HOST_LINK.result_key(base, &snapshot);
    let put = |(destination, file): (Destination, Finished)| {
        cache.put_file(&file_key(&key, &destination), file, cost, packing).then_some(destination)
    };
    let linked = linked.into_iter().map(put).collect::<Option<_>>();
    let linked = linked.ok_or(Uncacheable::because("a program that the cache has no room for"))?;
    let stored = Stored { linked, side_files, printed };
    let state = (&basis.read, &snapshot);
    kinds::HOST_LINK.put(cache, base, state, &stored, session.recorder.elapsed());
    session.recorder.result_is(&key);
    Ok(())
}

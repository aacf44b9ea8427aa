//! What an image is cached under.

use super::image_link::ImageLink;
use crate::args::linker::{Arg, Role};
use crate::args::split_option;
use crate::cache::KeyBuilder;
use crate::format::target::Family;
use crate::kinds;
use crate::plan::Grain;
use crate::toolchain::environment;
use anyhow::Result;
use std::ffi::OsString;
use std::path::Path;

impl ImageLink<'_> {
    /// Whether a file counts by its modules alone. HIP's default driver gives these a new name
    /// in each link, and leaves an empty one for an object without device code.
    pub fn is_only_modules(&self, path: &Path) -> bool {
        self.extracted == 0
            && (self.modules.iter().any(|module| *module.path == *path)
                || path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
                    && path.extension().is_some_and(|extension| extension == "o"))
    }

    /// The linker's arguments, with a blank for each file that counts by its modules.
    pub(super) fn line_for_key(&self) -> Vec<&[OsString]> {
        let is_blank = |arg: &Arg| arg.role == Role::Input && self.is_only_modules(arg.path());
        let args = self.command.line.args.iter();
        args.map(|arg| if is_blank(arg) { &[] } else { &arg.words[..] }).collect()
    }

    pub fn key(&self, grain: Option<Grain>) -> Result<KeyBuilder> {
        // With no units to share between machines, the image itself is worth sharing.
        let is_whole = grain.is_none() || self.route.obstacle.is_some();
        let is_shared = is_whole && self.command.side_files.is_none();
        self.add_to_key(if is_shared { &kinds::WHOLE_IMAGE } else { &kinds::IMAGE }.key(), grain)
    }

    /// Adds all that the image depends on, but for the files that its linker finds by itself.
    pub(super) fn add_to_key(&self, key: KeyBuilder, grain: Option<Grain>) -> Result<KeyBuilder> {
        let command = &self.command;
        let modules: Vec<_> = self
            .modules
            .iter()
            .map(|module| (module.identity(), module.object.member.is_some()))
            .collect();
        let tools: Vec<_> = self.tools()?.iter().map(|tool| tool.identity()).collect();
        // Paths are left out where they only lead to modules, which count by content. Newer cubins
        // record the directories, though.
        let is_path = |role| {
            matches!(role, Role::Input | Role::Library)
                || role == Role::SearchDir && self.family != Family::Nvptx
        };
        let options =
            command.line.args.iter().filter(|arg| !is_path(arg.role)).map(|arg| &arg.words);
        // A linker's own LTO gets these as they are spelled, and has defaults of its own.
        let spelled = command.words.iter().filter(|word| {
            let (name, _) = split_option(word);
            name.starts_with('-') && (name.contains("lto") || name.contains("plugin-opt"))
        });
        let goes_by_names =
            command.words.iter().any(|word| word.to_string_lossy().contains("exclude-libs"));
        let names = self.modules[self.extracted..].iter().map(|module| module.path.file_name());
        let held_back =
            command.held_back.iter().map(|it| (it.archive.as_os_str(), &it.stocks_words));
        let side_files = command.side_files.as_ref().map(std::path::absolute).transpose()?;
        Ok(key
            .field("target", &self.target)
            .field("version", &self.session.toolchain.major)
            .field("modules", &(modules, self.extracted, super::candidates::hosts_order(self)))
            .field("archives", &(&self.repeats, Vec::from_iter(names.filter(|_| goes_by_names))))
            .field("held back", &Vec::from_iter(held_back))
            .field("tools", &tools)
            .field("link options", &Vec::from_iter(options))
            .field(
                "LTO",
                &(command.lto.as_arguments(self.family), command.lto.exports_only_kernels),
            )
            .field(
                "whole LTO",
                &(Vec::from_iter(spelled), command.lto.is_the_wrappers, command.embeds_bitcode),
            )
            .field("ptxas", &(&command.ptxas.options, command.ptxas.is_debug))
            .field("split", &grain)
            .field("side files", &side_files.as_ref().map(|path| path.as_os_str()))
            .field(
                "environment",
                &environment::variables(&[environment::OF_CLANG, environment::OF_CUDA_TOOLS]),
            ))
    }
}

//! The parts of a linker script that name files.

use bstr::ByteSlice;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    /// A name, or `-l<library>`, in `INPUT`, `GROUP` or `STARTUP`.
    Input(OsString),
    Include(OsString),
    SearchDir(OsString),
}

fn tokens(mut text: &[u8]) -> Vec<&[u8]> {
    let mut tokens = Vec::new();
    let ends_word = |c: &u8| c.is_ascii_whitespace() || b"(),;\"".contains(c);
    while let [first, rest @ ..] = text {
        text = match first {
            b'/' if rest.starts_with(b"*") => rest.split_once_str("*/").unwrap_or_default().1,
            b'#' => rest.split_once_str("\n").unwrap_or_default().1,
            b'"' => {
                let (quoted, after) = rest.split_once_str("\"").unwrap_or_default();
                tokens.push(quoted);
                after
            }
            b'(' | b')' => {
                tokens.push(&text[..1]);
                rest
            }
            _ if ends_word(first) => rest,
            _ => {
                let (word, after) =
                    text.split_at(text.iter().position(ends_word).unwrap_or(text.len()));
                tokens.push(word);
                after
            }
        };
    }
    tokens
}

pub fn parse(text: &[u8]) -> Vec<Command> {
    let name = |token: &[u8]| OsStr::from_bytes(token).to_owned();
    let mut commands = Vec::new();
    let mut tokens = tokens(text).into_iter().peekable();
    while let Some(token) = tokens.next() {
        let command: fn(OsString) -> Command = match token {
            b"INCLUDE" => {
                commands.extend(tokens.next().map(name).map(Command::Include));
                continue;
            }
            b"INPUT" | b"GROUP" | b"STARTUP" => Command::Input,
            b"SEARCH_DIR" => Command::SearchDir,
            _ => continue,
        };
        let mut depth = usize::from(tokens.next_if(|token| *token == b"(").is_some());
        while depth > 0 {
            match tokens.next() {
                None => break,
                Some(b"(") => depth += 1,
                Some(b")") => depth -= 1,
                Some(b"AS_NEEDED") => {}
                Some(file) => commands.push(command(name(file))),
            }
        }
    }
    commands
}

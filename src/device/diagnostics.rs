//! Warnings of the device stages. Each prints once, however many kernels or units repeat it.

use crate::format::names;
use bstr::{BString, ByteSlice};
use hashbrown::HashMap;

#[derive(Default)]
pub struct Diagnostics {
    /// In order of first appearance.
    messages: Vec<Message>,
    /// Each warning's place in `messages`, by its text without the function that it names.
    warnings: HashMap<Vec<u8>, usize>,
}

struct Message {
    text: BString,
    count: usize,
    kernels: Vec<BString>,
}

fn begins_message(line: &[u8]) -> bool {
    line.contains_str("warning") || line.contains_str("remark:") || line.contains_str("error")
}

impl Diagnostics {
    /// Adds what a tool printed while it worked on `kernels`.
    pub fn add(&mut self, printed: &[u8], kernels: &[BString]) {
        let lines: Vec<_> =
            printed.lines_with_terminator().filter(|line| !line.trim().is_empty()).collect();
        for message in lines.chunk_by(|_, next| !begins_message(next)) {
            self.add_message(message.concat(), kernels);
        }
    }

    fn add_message(&mut self, text: Vec<u8>, kernels: &[BString]) {
        // LLVM writes "<place>: in function <name> <type>: <message>".
        let in_function = text.split_once_str("in function ").and_then(|(place, rest)| {
            let ((name, _), (_, message)) =
                (rest.split_once_str(" ")?, rest.split_once_str("): ")?);
            Some((BString::from(name), [place, message].concat()))
        });
        let (named, identity) =
            in_function.map_or((Vec::new(), text.clone()), |(name, rest)| (vec![name], rest));
        let is_warning = text.lines().next().is_some_and(|line| line.contains_str("warning"));
        let next = self.messages.len();
        let place = if is_warning { *self.warnings.entry(identity).or_insert(next) } else { next };
        if place == next {
            self.messages.push(Message { text: text.into(), count: 0, kernels: Vec::new() });
        }
        let message = &mut self.messages[place];
        message.count += 1;
        for kernel in if named.is_empty() { kernels } else { &named } {
            if !message.kernels.contains(kernel) {
                message.kernels.push(kernel.clone());
            }
        }
    }

    pub fn into_text(self) -> BString {
        let mut all = BString::default();
        for Message { text, count, kernels } in self.messages {
            all.extend_from_slice(text.trim_end());
            all.push(b'\n');
            if count > 1 {
                let kernels: Vec<_> =
                    kernels.iter().map(|kernel| names::for_people(kernel)).collect();
                let among = if kernels.is_empty() {
                    String::new()
                } else {
                    format!(", among the kernels {}", names::listed(&kernels, 40))
                };
                all.extend(
                    format!("offlink: note: that warning came {count} times{among}\n").bytes(),
                );
            }
        }
        all
    }
}

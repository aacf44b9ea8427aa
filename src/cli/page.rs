//! Text in titled sections, which is cut down to fit one screen.

use crate::ui;

/// A terminal's usual height, less a line for the prompt.
const HEIGHT: usize = 23;
const TITLE_WIDTH: usize = 10;
/// What a section's title leaves of a line.
pub const WIDTH: usize = ui::WIDTH - TITLE_WIDTH;

#[derive(Default)]
pub struct Page {
    /// Never left out.
    pub top: Vec<String>,
    sections: Vec<Section>,
}

struct Section {
    title: &'static str,
    lines: Vec<String>,
    /// How many lines it keeps, before the rest of the screen is shared out.
    least: usize,
}

impl Page {
    pub fn add(
        &mut self,
        title: &'static str,
        least: usize,
        lines: impl IntoIterator<Item = String>,
    ) {
        let lines =
            lines.into_iter().flat_map(|text| Vec::from_iter(text.lines().map(String::from)));
        self.sections.push(Section { title, lines: lines.collect(), least });
    }

    pub fn whole(&self) -> String {
        let heights: Vec<_> = self.sections.iter().map(|section| section.lines.len()).collect();
        self.lines(&heights).iter().map(|line| format!("{line}\n")).collect()
    }

    pub fn screenful(&self) -> String {
        let mut heights = vec![0; self.sections.len()];
        let mut room = HEIGHT.saturating_sub(self.top.len());
        // Each round gives a line to each section that wants one.
        for beyond_least in [false, true] {
            for _ in 0..HEIGHT {
                for (section, height) in self.sections.iter().zip(&mut heights) {
                    let wants =
                        *height < section.lines.len() && (beyond_least || *height < section.least);
                    if wants && room > 0 {
                        (*height, room) = (*height + 1, room - 1);
                    }
                }
            }
        }
        self.lines(&heights).iter().map(|line| ui::fitted(line, ui::WIDTH) + "\n").collect()
    }

    fn lines(&self, heights: &[usize]) -> Vec<String> {
        let mut lines = self.top.clone();
        for (section, height) in self.sections.iter().zip(heights) {
            let mut shown = section.lines[..*height].to_vec();
            if let Some(last) = shown.last_mut().filter(|_| *height < section.lines.len()) {
                let left_out = section.lines.len() - height + 1;
                *last = format!("... {left_out} more lines; --all shows them");
            }
            let titles = [section.title].into_iter().chain(std::iter::repeat(""));
            lines.extend(
                titles.zip(shown).map(|(title, line)| format!("{title:TITLE_WIDTH$}{line}")),
            );
        }
        lines
    }
}

//! Merges byte streams into one, a line at a time, with no I/O.

/// The most that is held back for want of a newline. Longer lines pass in pieces.
const LONGEST_WHOLE_LINE: usize = 1 << 20;

/// The bytes of one writer that have not been passed on yet.
#[derive(Default)]
pub(super) struct Backlog(Vec<u8>);

impl Backlog {
    /// Adds `bytes` and takes out the lines that they complete. No bytes means the end: take all.
    pub(super) fn advance(&mut self, bytes: &[u8]) -> Vec<u8> {
        let unfinished = match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => &bytes[newline + 1..],
            None if bytes.is_empty() || self.0.len() + bytes.len() > LONGEST_WHOLE_LINE => &[],
            None => {
                self.0.extend(bytes);
                return Vec::new();
            }
        };
        self.0.extend(&bytes[..bytes.len() - unfinished.len()]);
        std::mem::replace(&mut self.0, unfinished.to_vec())
    }
}

/// One merged stream, in which no line holds the text of two writers.
#[derive(Default)]
pub(super) struct Merger {
    /// The writer whose last line has no newline so far.
    unfinished: Option<usize>,
}

impl Merger {
    /// The bytes to write for `text`, with `tag` before each line that starts in it.
    pub(super) fn render(&mut self, writer: usize, tag: &str, text: &[u8]) -> Vec<u8> {
        let mut rendered = Vec::with_capacity(text.len());
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if self.unfinished != Some(writer) {
                rendered.extend(self.unfinished.map(|_| b'\n'));
                rendered.extend(tag.as_bytes());
            }
            rendered.extend(line);
            self.unfinished = (!line.ends_with(b"\n")).then_some(writer);
        }
        rendered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_is_not_hoarded() {
        let mut backlog = Backlog::default();
        assert!(backlog.advance(&vec![b'x'; LONGEST_WHOLE_LINE]).is_empty());
        assert_eq!(backlog.advance(b"x").len(), LONGEST_WHOLE_LINE + 1);
        assert!(backlog.advance(b"").is_empty());
    }
}

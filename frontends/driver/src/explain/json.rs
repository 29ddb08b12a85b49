//! JSON that is safe to print on a terminal and to embed in a page.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::words::is_active;

pub(super) fn write(data: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    Ok(data.serialize(&mut Serializer::with_formatter(out, Inert))?)
}

/// Also escapes active characters, and the `<` that could end a script element.
struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        let mut done = 0;
        for (at, c) in text.char_indices().filter(|&(_, c)| c == '<' || is_active(c)) {
            write!(out, "{}\\u{:04x}", &text[done..at], u32::from(c))?;
            done = at + c.len_utf8();
        }
        out.write_all(&text.as_bytes()[done..])
    }
}

//! Results go to standard output; errors and logs to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use subgraft::format::Stream;
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::fmt::time::Uptime;

/// The standard streams that lead to a file that the command writes.
static TAKEN: OnceLock<Vec<Stream>> = OnceLock::new();

/// Keeps the result's text and the log out of the files that the command writes, as with `-o /dev/stdout`.
pub(crate) fn stay_out_of<'a>(outputs: impl IntoIterator<Item = &'a PathBuf>) {
    let outputs = Vec::from_iter(outputs);
    let is_taken = |stream: &Stream| outputs.iter().any(|output| stream.goes_to(output));
    TAKEN.get_or_init(|| [Stream::Output, Stream::Error].into_iter().filter(is_taken).collect());
}

fn is_free(stream: Stream) -> bool {
    TAKEN.get().is_none_or(|taken| !taken.contains(&stream))
}

/// Standard error, unless a file goes there.
fn log() -> Box<dyn Write> {
    if is_free(Stream::Error) { Box::new(io::stderr()) } else { Box::new(io::sink()) }
}

/// Prints a command's result. A reader that has seen enough and closed the pipe is no failure.
pub(crate) fn print(text: &str) -> u8 {
    crate::progress::clear();
    let written = if is_free(Stream::Output) {
        writeln!(io::stdout(), "{}", inert(text))
    } else {
        // The result is only a log there, so losing it is no failure.
        writeln!(log(), "{}", inert(text)).or(Ok(()))
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            fail(&format_args!("cannot write to standard output: {error}"), 1)
        }
        _ => 0,
    }
}

pub(crate) fn fail(error: &dyn Display, status: u8) -> u8 {
    crate::progress::clear();
    let message = inert(error.to_string().trim_end()).replace('\n', "\n  ");
    // With standard error gone, the status is all that is left to tell.
    let _ = writeln!(io::stderr(), "error: {message}");
    status
}

pub(crate) fn log_phases() {
    tracing_subscriber::fmt()
        .with_writer(log)
        .log_internal_errors(false)
        .with_max_level(Level::DEBUG)
        .with_span_events(FmtSpan::CLOSE)
        .with_timer(Uptime::default())
        .with_target(false)
        .init();
}

/// Paths and lines of files appear in messages, and must not drive the terminal.
fn inert(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            inert.extend(c.escape_debug());
        } else {
            inert.push(c);
        }
    }
    inert
}

/// The lines, and then the notes.
pub(crate) fn noted(mut lines: Vec<String>, notes: &[String]) -> String {
    lines.extend(notes.iter().map(|note| format!("note: {note}")));
    lines.join("\n")
}

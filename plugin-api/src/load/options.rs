//! Which of the user's options a plugin reads. It is handed them all, so the host cannot watch.

use memchr::memmem;
use subgraft::Options;

use super::Plugin;

/// Marks the options that `plugin` reads: those that it has `declared`, or else those that it may know.
pub(super) fn note_reads(plugin: &Plugin, declared: Option<Vec<String>>, options: &Options) {
    for key in declared.unwrap_or_else(|| guess(plugin, options)) {
        options.get(&key);
    }
}

/// A plugin that looks through the list itself compares each key with its own, whose text is in its file.
fn guess(plugin: &Plugin, options: &Options) -> Vec<String> {
    if options.peek().len() == 0 {
        return Vec::new();
    }
    // An optimiser may cut that text up. A plugin of version 1.0 had no way to declare it, and must go on working.
    let is_old = plugin.backend.table.header.minor == 0;
    let contents = std::fs::read(&plugin.file);
    if is_old || contents.is_err() {
        options.allow_for_unknown_reads();
    }
    let contents = contents.unwrap_or_default();
    let keys = options.peek().map(|(key, _)| key);
    // A newer plugin that declares nothing is in C, where a text ends with a zero. So `lane` is not `lanes`.
    let end = if is_old { "" } else { "\0" };
    keys.filter(|key| memmem::find(&contents, format!("{key}{end}").as_bytes()).is_some()).cloned().collect()
}

//! The user's settings for backends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The user's `KEY=VALUE` settings, which every backend receives.
///
/// A backend reads all that it knows in [`properties`](crate::Backend::properties), even those that it
/// needs only later. The command line refuses a key that no backend reads there. The key `threads` holds the
/// session's number of threads, if that was set.
#[derive(Clone, Debug, Default)]
pub struct Options {
    values: BTreeMap<String, String>,
    reads: Arc<Mutex<Reads>>,
    /// Whether kernels are compiled to be saved, and not to be run.
    #[doc(hidden)]
    pub will_save: bool,
}

/// What backends have read, of some options and all their clones.
#[derive(Debug, Default)]
struct Reads {
    /// The keys that were asked for, whether they are set or not.
    asked: BTreeSet<String>,
    /// Whether a backend has seen the options that cannot tell which it reads.
    may_be_more: bool,
}

impl Options {
    /// Sets `key`, replacing any earlier value.
    pub fn insert(&mut self, key: String, value: String) {
        self.values.insert(key, value);
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&String> {
        self.reads().asked.insert(key.into());
        self.values.get(key)
    }

    /// Every key with its value, sorted. Each then counts as read.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&String, &String)> {
        self.values.iter().inspect(|&(key, _)| _ = self.reads().asked.insert(key.clone()))
    }

    /// Like [`iter`](Self::iter), but none counts as read.
    #[doc(hidden)]
    pub fn peek(&self) -> impl ExactSizeIterator<Item = (&String, &String)> {
        self.values.iter()
    }

    /// The keys that have been asked for, here or in a clone, whether they are set or not.
    #[doc(hidden)]
    pub fn asked(&self) -> Vec<String> {
        self.reads().asked.iter().cloned().collect()
    }

    /// Notes that a backend may read any key without asking. From then on, a key counts as unread only if it
    /// is one slip away from a key that is asked for.
    #[doc(hidden)]
    pub fn allow_for_unknown_reads(&self) {
        self.reads().may_be_more = true;
    }

    /// Whether a backend has asked for `key`, or may read it without asking.
    pub(crate) fn may_be_read(&self, key: &str) -> bool {
        let reads = self.reads();
        reads.may_be_more || reads.asked.contains(key)
    }

    /// The keys that nobody has asked for, here or in a clone.
    #[cfg(feature = "engine")]
    #[doc(hidden)]
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str).filter(|&key| {
            let Reads { asked, may_be_more } = &*self.reads();
            let is_slip = || asked.iter().any(|known| strsim::osa_distance(known, key) == 1);
            !asked.contains(key) && (!may_be_more || is_slip())
        })
    }

    fn reads(&self) -> MutexGuard<'_, Reads> {
        self.reads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FromIterator<(String, String)> for Options {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self { values: pairs.into_iter().collect(), ..Self::default() }
    }
}

//! The user's settings for backends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The user's `KEY=VALUE` settings, which every backend receives.
///
/// A backend reads all that it knows in [`properties`](crate::Backend::properties), even those that it
/// needs only later. The command line refuses a key that no backend reads there.
#[derive(Clone, Debug, Default)]
pub struct Options {
    values: BTreeMap<String, String>,
    asked: Arc<Mutex<BTreeSet<String>>>,
}

impl Options {
    /// Sets `key`, replacing any earlier value.
    pub fn insert(&mut self, key: String, value: String) {
        self.values.insert(key, value);
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&String> {
        self.asked().insert(key.into());
        self.values.get(key)
    }

    /// Every key with its value, sorted. Each then counts as read.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&String, &String)> {
        self.values.iter().inspect(|&(key, _)| _ = self.asked().insert(key.clone()))
    }

    /// The keys that nobody has asked for, here or in a clone.
    #[doc(hidden)]
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str).filter(|&key| !self.asked().contains(key))
    }

    fn asked(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FromIterator<(String, String)> for Options {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self { values: pairs.into_iter().collect(), ..Self::default() }
    }
}

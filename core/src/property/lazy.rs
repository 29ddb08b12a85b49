//! A graph that is fetched only if a hook looks at it.

use std::ops::Deref;

use crate::graph::Graph;

/// A [`Graph`] that is fetched when it is first used. A plugin gets a copy, which most hooks never need.
#[derive(Clone, Copy)]
pub struct LazyGraph<'g>(&'g dyn Fn() -> &'g Graph);

impl<'g> LazyGraph<'g> {
    /// The graph that `fetch` gives, at each use.
    #[doc(hidden)]
    pub fn new(fetch: &'g dyn Fn() -> &'g Graph) -> Self {
        Self(fetch)
    }
}

impl Deref for LazyGraph<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        self.0()
    }
}

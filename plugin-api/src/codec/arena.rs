//! Memory for flattened data, which stays where it is until all of it is freed.

use std::cell::RefCell;
use std::sync::Arc;

use bumpalo::Bump;
use bytes::Bytes;
use subgraft::graph::Tensor;

use crate::abi::{SubgraftList, SubgraftText};

/// Owns all that its results point to, so they are valid until it is cleared or dropped.
#[derive(Default)]
pub(crate) struct Encoder {
    small: Bump,
    /// Never read: these only keep shared bytes and mapped pages alive.
    shared: RefCell<Vec<Bytes>>,
    pub(super) tensors: RefCell<Vec<Arc<Vec<Tensor>>>>,
}

impl Encoder {
    pub(crate) fn clear(&mut self) {
        self.small.reset();
        self.shared.get_mut().clear();
        self.tensors.get_mut().clear();
    }

    pub(crate) fn one<T: Copy>(&self, item: T) -> *mut T {
        self.small.alloc(item)
    }

    /// Points to `bytes` where they are. An attribute may hold a saved kernel, as large as a model.
    pub(super) fn share(&self, bytes: &Bytes) -> SubgraftText {
        self.shared.borrow_mut().push(bytes.clone());
        SubgraftText { data: bytes.as_ptr().cast(), len: bytes.len() }
    }

    #[inline]
    pub(crate) fn list<T: Copy>(&self, items: impl ExactSizeIterator<Item = T>) -> SubgraftList<T> {
        // Only a host lends lists as long as a model.
        #[cfg(feature = "load")]
        {
            let room = items.len();
            if let Some(data) = self.huge_pages(room * size_of::<T>()).map(<*mut u8>::cast::<T>) {
                // SAFETY: the mapping is aligned to a page, and has room for so many.
                let written = items.zip(0..room).map(|(item, index)| unsafe { data.add(index).write(item) });
                return SubgraftList { data, len: written.count() };
            }
        }
        (&*self.small.alloc_slice_fill_iter(items)).into()
    }

    /// Room for a long list. Faulting small pages in would take several times as long as filling them.
    #[cfg(feature = "load")]
    #[inline]
    fn huge_pages(&self, bytes: usize) -> Option<*mut u8> {
        const HUGE_PAGE: usize = 2 << 20;
        if bytes < HUGE_PAGE / 4 {
            return None;
        }
        let mut map = memmap2::MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE)).ok()?;
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::HugePage).ok()?;
        let data = map.as_mut_ptr();
        self.shared.borrow_mut().push(Bytes::from_owner(map));
        Some(data)
    }
}

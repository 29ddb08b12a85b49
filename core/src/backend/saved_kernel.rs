//! A saved kernel, as it lies in the `ep_cache_context` of an `EPContext` node.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 8 | `SUBGRAFT` |
//! | 16 | The XXH3 hash of all that follows, little-endian |
//! | One line | The [`Header`], as JSON |
//! | The rest | What [`Kernel::save`] gave |

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::contract::{Backend, Compatibility};
use crate::property::{HookError, Options};
use crate::runtime::kernel::Layout;
use crate::runtime::{ALIGNMENT, Kernel};

const MAGIC: &[u8; 8] = b"SUBGRAFT";
const HASH_BYTES: usize = size_of::<u128>();
const FORMAT: u32 = 1;
const DAMAGED: &str = "the saved kernel is damaged; compile the model again";

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    backend: String,
    version: String,
    options: BTreeMap<String, String>,
    layout: Layout,
}

/// A blob that is whole, and of a format that is known.
pub struct SavedKernel {
    header: Header,
    payload: Bytes,
}

/// Saves and loads the kernels of one backend, under some options.
pub struct KernelCodec<'a> {
    backend: &'a dyn Backend,
    options: &'a Options,
    version: String,
    /// The options that the backend's kernels depend on.
    binding_options: BTreeMap<String, String>,
}

impl SavedKernel {
    /// Checks `blob`, which takes a pass over all its bytes.
    pub fn open(blob: &Bytes) -> Result<Self, HookError> {
        let (hash, hashed) = blob.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or(DAMAGED)?;
        if u128::from_le_bytes(*hash) != XxHash3_128::oneshot(hashed) {
            return Err(DAMAGED.into());
        }
        Self::unchecked(blob)
    }

    /// Reads only the header, unless that is amiss. The result is not for loading.
    pub(super) fn peek(blob: &Bytes) -> Result<Self, HookError> {
        Self::unchecked(blob).or_else(|_| Self::open(blob))
    }

    fn unchecked(blob: &Bytes) -> Result<Self, HookError> {
        let hashed = blob.get(MAGIC.len() + HASH_BYTES..).ok_or(DAMAGED)?;
        let line_end = hashed.iter().position(|&byte| byte == b'\n').ok_or(DAMAGED)?;
        let header = serde_json::from_slice::<Header>(&hashed[..line_end]).ok();
        let header = header.filter(|header| header.format == FORMAT);
        let header = header.ok_or("the kernel was saved by a newer Subgraft; compile the model again")?;
        Ok(Self { header, payload: blob.slice_ref(&hashed[line_end + 1..]) })
    }

    /// The name of the backend that saved it.
    pub fn backend(&self) -> &str {
        &self.header.backend
    }

    /// Its layout, if that suits a node with so many inputs and outputs.
    pub fn layout(&self, inputs: usize, outputs: usize) -> Result<&Layout, HookError> {
        let Layout { operands, ports } = &self.header.layout;
        let mut written = Vec::from_iter(ports.iter().flatten().copied());
        written.sort_unstable();
        let inputs_read = operands.iter().flatten().max().map_or(0, |last| last.saturating_add(1));
        if inputs_read > inputs || !written.into_iter().eq(0..outputs) {
            return Err("the saved kernel does not fit the inputs and outputs of its node".into());
        }
        Ok(&self.header.layout)
    }
}

impl<'a> KernelCodec<'a> {
    /// Asks `backend` what its kernels depend on.
    pub fn new(backend: &'a dyn Backend, options: &'a Options) -> Result<Self, HookError> {
        let Compatibility { version, free_options } = backend.compatibility(options)?;
        // Other backends have read from `options` too, so only a fresh copy tells what this one reads.
        let own = Options::from_iter(options.peek().map(|(key, value)| (key.clone(), value.clone())));
        backend.properties(&own)?;
        let binds = |key: &String| key != "threads" && !free_options.contains(key) && own.may_be_read(key);
        let binding = own.peek().filter(|(key, _)| binds(key));
        let binding_options = binding.map(|(key, value)| (key.clone(), value.clone())).collect();
        Ok(Self { backend, options, version, binding_options })
    }

    /// The blob of `kernel`, if it can save itself.
    pub(super) fn save(&self, kernel: &dyn Kernel, layout: Layout) -> Result<Option<Bytes>, HookError> {
        let Some(mut blob) = kernel.save()? else { return Ok(None) };
        let header = Header {
            format: FORMAT,
            backend: self.backend.name().into(),
            version: self.version.clone(),
            options: self.binding_options.clone(),
            layout,
        };
        let mut prefix = [&MAGIC[..], &[0; HASH_BYTES], &serde_json::to_vec(&header)?].concat();
        // A library may compute on its weights where they lie, and in a data file the blob is aligned.
        prefix.resize((prefix.len() + 1).next_multiple_of(ALIGNMENT) - 1, b' ');
        prefix.push(b'\n');
        // The kernel may be as large as the model, so it grows in place.
        blob.reserve_exact(prefix.len());
        blob.splice(..0, prefix);
        let (hash, hashed) = blob[MAGIC.len()..].split_at_mut(HASH_BYTES);
        hash.copy_from_slice(&XxHash3_128::oneshot(hashed).to_le_bytes());
        Ok(Some(blob.into()))
    }

    /// The kernel that was saved, unless it is of another backend, version or set of options.
    pub fn load(&self, saved: &SavedKernel) -> Result<Box<dyn Kernel>, HookError> {
        let Header { backend, version, options, .. } = &saved.header;
        let name = self.backend.name();
        if backend != name {
            return Err(format!("the kernel was saved by the backend {backend:?}, not by {name:?}").into());
        }
        if *version != self.version {
            let now = &self.version;
            let mismatch =
                format!("the kernel was saved by version {version:?} of `{name}`, and this is {now:?}");
            return Err(format!("{mismatch}; compile the model again").into());
        }
        if *options != self.binding_options {
            let then = describe(options);
            let now = describe(&self.binding_options);
            let mismatch = format!("the kernel was compiled with {then}, but `{name}` now has {now}");
            return Err(format!("{mismatch}; give the same options, or compile the model again").into());
        }
        self.backend.load_shared(saved.payload.clone(), self.options)
    }
}

fn describe(options: &BTreeMap<String, String>) -> String {
    if options.is_empty() {
        return "no options".into();
    }
    let pairs =
        options.iter().map(|(key, value)| format!("`{}={}`", key.escape_debug(), value.escape_debug()));
    Vec::from_iter(pairs).join(", ")
}

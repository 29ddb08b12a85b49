//! The host's side: a shared library as a [`Backend`].
//!
//! A plugin is trusted to keep the header's rules, which is what makes each call of a hook sound.
#![allow(unsafe_op_in_unsafe_fn, reason = "the host's functions read a plugin's pointers throughout")]

mod call;
mod kernel;
mod options;
mod output;
mod property;
mod query;
mod selector;
mod snapshot;
mod table;
mod value;

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use call::Answer;
use kernel::Compiled;
use libloading::Library;
use subgraft::runtime::Kernel;
use subgraft::{Backend, Compatibility, FusedNode, HookError, Options, Subgraph, SubgraphProperty};
use table::Held;

use crate::abi::{SubgraftBackend, SubgraftCall};
use crate::codec::Encoder;

const ENTRY: &str = "subgraft_plugin";

/// Why a file could not be loaded as a plugin.
#[derive(Debug, thiserror::Error)]
#[error("cannot load the plugin `{}`: {cause}", path.display())]
pub struct LoadError {
    path: PathBuf,
    cause: String,
}

/// Loads the plugin at `path`, which is never looked for anywhere else. The library stays loaded as long as
/// the backend, or any property, kernel or value that came from it. A Rust plugin is never unloaded.
///
/// # Safety
///
/// This runs the library's code with all the rights of the process. It must keep the rules of `subgraft.h`.
pub unsafe fn load(path: impl AsRef<Path>) -> Result<Arc<dyn Backend>, LoadError> {
    let path = path.as_ref();
    // SAFETY: the caller vouches for the library.
    match unsafe { Plugin::open(path) } {
        Ok(plugin) => Ok(Arc::new(Loaded(Arc::new(plugin)))),
        Err(cause) => Err(LoadError { path: path.into(), cause }),
    }
}

/// A library with its backend. Fields drop in order, so the library goes last.
struct Plugin {
    backend: Described,
    /// As the user gave it.
    path: PathBuf,
    /// Where it really is.
    file: PathBuf,
    _library: Option<Library>,
}

/// A backend's table, with copies of what it borrowed.
struct Described {
    table: SubgraftBackend,
    _state: Held,
    name: String,
    caveat: Option<String>,
}

// SAFETY: the header lets any thread use a backend, and several at once.
unsafe impl Send for Plugin {}
// SAFETY: as above.
unsafe impl Sync for Plugin {}

impl Plugin {
    unsafe fn open(path: &Path) -> Result<Self, String> {
        // The system would search its own directories for a bare name.
        let file = path.canonicalize().map_err(|error| error.to_string())?;
        // SAFETY: the caller vouches for the library.
        let library = unsafe { open_library(&file) }
            .map_err(|error| error.source().map_or_else(|| error.to_string(), ToString::to_string))?;
        // SAFETY: this is the type that the header declares.
        let entry = *unsafe { library.get::<unsafe extern "C" fn(*mut SubgraftCall)>(ENTRY) }
            .map_err(|_| format!("the library is not a plugin, since it does not define `{ENTRY}`"))?;
        let mut backend = None;
        // SAFETY: the module's contract.
        call::make(Answer::Backend(&mut backend), |call| unsafe { entry(call) })
            .map_err(|fault| format!("in {ENTRY}, {fault}"))?;
        let backend = backend.ok_or_else(|| format!("{ENTRY} did not call set_backend"))?;
        let mut library = Some(library);
        std::mem::forget(library.take_if(|_| backend.table.stays_loaded));
        Ok(Self { backend, path: path.into(), file, _library: library })
    }

    fn blame(&self, hook: &'static str, fault: &str) -> HookError {
        HookError::from(format!("the plugin `{}`, in {hook}: {fault}", self.path.display())).during(hook)
    }
}

/// Binds every symbol at once, so that a missing one is an error now and not a crash later.
#[cfg(unix)]
unsafe fn open_library(file: &Path) -> Result<Library, libloading::Error> {
    use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
    // SAFETY: the caller vouches for the library.
    unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL) }.map(Into::into)
}

#[cfg(not(unix))]
unsafe fn open_library(file: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller vouches for the library.
    unsafe { Library::new(file) }
}

struct Loaded(Arc<Plugin>);

impl Backend for Loaded {
    fn name(&self) -> &str {
        &self.0.backend.name
    }

    fn caveat(&self) -> Option<&str> {
        self.0.backend.caveat.as_deref()
    }

    fn yields_to_host(&self) -> bool {
        self.0.backend.table.yields_to_host
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        let table = &self.0.backend.table;
        let encoder = Encoder::default();
        let mut tables = Vec::new();
        let mut declared = None;
        if let Some(hook) = table.properties {
            // SAFETY: the module's contract.
            let ask = |call| unsafe { hook(table.state.data, call, encoder.options(options)) };
            call::make(Answer::Properties(&mut tables, &mut declared), ask)
                .map_err(|fault| self.0.blame("properties", &fault))?;
        }
        for key in declared.unwrap_or_else(|| options::guess(&self.0, options)) {
            // This marks it as read.
            options.get(&key);
        }
        Ok(tables.into_iter().map(|(table, state)| property::boxed(table, state, self.0.clone())).collect())
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        node: &FusedNode,
        options: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        let table = &self.0.backend.table;
        let Some(hook) = table.compile else { return Ok(None) };
        let snapshot = property::snapshot_to_compile(subgraph.graph(), &self.0);
        let encoder = Encoder::default();
        let flat = encoder.subgraph(subgraph, snapshot.flat());
        let node = encoder.fused_node(node);
        let mut kernel = None;
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(table.state.data, call, &flat, &node, encoder.options(options)) };
        let outcome = call::make(Answer::Kernel(Some(subgraph), &mut kernel, &self.0), ask);
        outcome.map_err(|fault| self.0.blame("compile", &fault))?;
        Ok(kernel.map(|kernel| Box::new(kernel) as _))
    }

    fn load(&self, saved: &[u8], options: &Options) -> Result<Box<dyn Kernel>, HookError> {
        self.load_shared(Bytes::copy_from_slice(saved), options)
    }

    fn load_shared(&self, saved: Bytes, options: &Options) -> Result<Box<dyn Kernel>, HookError> {
        let table = &self.0.backend.table;
        let blame = |fault: &str| self.0.blame("load", fault);
        let hook = table.load.ok_or_else(|| blame("the hook is NULL, so it cannot load a saved kernel"))?;
        let encoder = Encoder::default();
        let mut kernel = None;
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(table.state.data, call, saved[..].into(), encoder.options(options)) };
        call::make(Answer::Kernel(None, &mut kernel, &self.0), ask).map_err(|fault| blame(&fault))?;
        let kernel = kernel.ok_or_else(|| blame("it did not call set_kernel"))?;
        Ok(Box::new(Compiled { _saved: saved, ..kernel }))
    }

    fn compatibility(&self, options: &Options) -> Result<Compatibility, HookError> {
        let table = &self.0.backend.table;
        let mut compatibility = Compatibility::default();
        let Some(hook) = table.compatibility else { return Ok(compatibility) };
        let encoder = Encoder::default();
        // SAFETY: the module's contract.
        let ask = |call| unsafe { hook(table.state.data, call, encoder.options(options)) };
        call::make(Answer::Compatibility(&mut compatibility), ask)
            .map_err(|fault| self.0.blame("compatibility", &fault))?;
        Ok(compatibility)
    }
}

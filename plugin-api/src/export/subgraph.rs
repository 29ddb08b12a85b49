//! The host's subgraph, as a linked backend has it.

use std::ffi::c_void;

use bytes::Bytes;
use subgraft::adapter::{Match, Surroundings};
use subgraft::infer::Sizes;
use subgraft::{HookError, Subgraph};

use super::value::Kept;
use super::{is_1_1, mirror};
use crate::abi::*;
use crate::codec::{Few, id, ids, zero_extended};

pub(super) unsafe fn with_subgraph<R>(
    call: *mut SubgraftCall,
    flat: *const SubgraftSubgraph,
    hook: impl FnOnce(&Subgraph<'_>) -> R,
) -> R {
    let flat = zero_extended(flat);
    let found = Match {
        pattern: flat.pattern.optional().map(|name| name.get().into()),
        captures: flat.captures.get().iter().map(|it| (it.name.get().into(), id(it.node))).collect(),
        token: flat.token,
    };
    let nodes: Few<_> = ids(flat.nodes).collect();
    let inputs: Few<_> = ids(flat.inputs).collect();
    let outputs: Few<_> = ids(flat.outputs).collect();
    let private: Few<_> = ids(flat.private_outputs).collect();
    let mut surroundings = InHost { call, sizes: Sizes::default() };
    for size in flat.sizes.get() {
        surroundings.sizes.insert(size.name.get(), size.length);
    }
    let mut subgraph = Subgraph::new(mirror(flat.graph), flat.index, &nodes, &inputs, &outputs);
    subgraph.found = Some(&found);
    subgraph.private = &private;
    subgraph.surroundings = Some(&surroundings);
    hook(&subgraph)
}

/// Asks the host about the subgraph of a call that is running.
struct InHost {
    call: *mut SubgraftCall,
    sizes: Sizes,
}

impl InHost {
    fn host(&self, method: &str) -> Result<&'static SubgraftHost, HookError> {
        // SAFETY: the call is running, and the host's table outlives the plugin.
        let host = unsafe { &*(*self.call).host };
        if !is_1_1(host) {
            return Err(format!("`{method}` needs a host of ABI 1.1, and this one is of 1.0").into());
        }
        Ok(host)
    }
}

impl Surroundings for InHost {
    fn to_onnx(&self, _: &Subgraph<'_>) -> Result<Bytes, HookError> {
        type Receiver = (&'static SubgraftHost, Result<Bytes, HookError>);

        unsafe extern "C" fn receive(data: *mut c_void, model: *const SubgraftOnnx) {
            let (host, result) = &mut *data.cast::<Receiver>();
            let SubgraftOnnx { bytes, handle, error } = *model;
            let keep = || KeptBytes { bytes: bytes.get(), _owner: Kept::new(handle, host) };
            *result = match error.optional() {
                Some(error) => Err(error.get().into()),
                None => Ok(Bytes::from_owner(keep())),
            };
        }

        let host = self.host("to_onnx")?;
        let mut receiver: Receiver = (host, Err("the host gave no model".into()));
        // SAFETY: the call is running, and `receive` is called before this returns.
        unsafe { (host.read_onnx)(self.call, Some(receive), (&raw mut receiver).cast()) };
        receiver.1
    }

    fn fingerprint(&self, _: &Subgraph<'_>) -> Result<u128, HookError> {
        let host = self.host("fingerprint")?;
        // SAFETY: the call is running.
        match unsafe { (host.fingerprint)(self.call) } {
            SubgraftFingerprint { low: 0, high: 0 } => Err("the host gave no fingerprint".into()),
            SubgraftFingerprint { low, high } => Ok(u128::from(high) << 64 | u128::from(low)),
        }
    }

    fn sizes(&self) -> &Sizes {
        &self.sizes
    }
}

/// Bytes that stay in the host's memory, for as long as their owner lives.
struct KeptBytes {
    bytes: &'static [u8],
    _owner: Kept,
}

impl AsRef<[u8]> for KeptBytes {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

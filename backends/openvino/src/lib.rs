//! OpenVINO as a plugin, on Subgraft's public API alone. `docs/openvino.md` walks through it.

mod faults;
mod ffi;
mod kernel;
mod support;

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex};

use subgraft::runtime::Kernel;
use subgraft::{Backend, Compatibility, FusedNode, HookError, Options, Subgraph, SubgraphProperty};

use crate::ffi::Device;
use crate::kernel::Compiled;
use crate::support::Support;

subgraft_plugin::export!(Arc::new(OpenVino::default()));

type Result<T> = std::result::Result<T, HookError>;

#[derive(Default)]
struct OpenVino {
    /// Every plan asks for properties anew, and must not pay for OpenVINO's answers again.
    opened: Mutex<HashMap<Settings, Support>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Settings {
    library: Option<String>,
    device: String,
    precision: String,
    threads: Option<NonZeroU16>,
}

impl Backend for OpenVino {
    fn name(&self) -> &str {
        "openvino"
    }

    fn caveat(&self) -> Option<&str> {
        Some("OpenVINO computes with 64-bit integers in 32 bits")
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>> {
        Ok(vec![Box::new(self.open(options)?)])
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        _: &FusedNode,
        options: &Options,
    ) -> Result<Option<Box<dyn Kernel>>> {
        let model = self.open(options)?.device.compile(subgraph.to_onnx()?)?;
        ffi::trim_heap();
        let has_pooling = subgraph.nodes().any(|node| matches!(node.op().name(), "AveragePool" | "MaxPool"));
        Ok(Some(Box::new(Compiled::new(model, has_pooling))))
    }

    fn load(&self, saved: &[u8], options: &Options) -> Result<Box<dyn Kernel>> {
        let device = self.open(options)?.device;
        let (&has_pooling, exported) = saved.split_last().ok_or("the saved kernel has no bytes")?;
        // SAFETY: this is only ever a plugin, whose host keeps `saved` for as long as the kernel.
        let model = unsafe { device.import(exported) }?;
        Ok(Box::new(Compiled::new(model, has_pooling != 0)))
    }

    fn compatibility(&self, options: &Options) -> Result<Compatibility> {
        let library_version = self.open(options)?.device.version()?;
        let version = format!("{} with OpenVINO {library_version}", env!("CARGO_PKG_VERSION"));
        Ok(Compatibility { version, free_options: vec!["library".into()] })
    }
}

impl OpenVino {
    fn open(&self, options: &Options) -> Result<Support> {
        let settings = Settings::read(options)?;
        let mut opened = self.opened.lock().unwrap();
        if !opened.contains_key(&settings) {
            opened.insert(settings.clone(), Support::new(settings.device()?));
        }
        Ok(opened[&settings].clone())
    }
}

impl Settings {
    fn read(options: &Options) -> Result<Self> {
        let text = |key, default: &str| options.get(key).map_or(default, String::as_str).to_owned();
        // OpenVINO's own default is the narrowest type that the device has.
        let precision = text("precision", "f32");
        if !["f32", "f16", "bf16"].contains(&precision.as_str()) {
            return Err(format!("`precision` must be f32, f16 or bf16, not {precision:?}").into());
        }
        let threads = options.get("threads").map(|count| count.parse()).transpose();
        let threads = threads.map_err(|_| "`threads` must be a positive number")?;
        Ok(Self {
            library: options.get("library").cloned(),
            device: text("device", "CPU"),
            precision,
            threads,
        })
    }

    fn device(&self) -> Result<Device> {
        ffi::load(self.library.as_deref()).map_err(|cause| {
            format!("cannot load OpenVINO: {cause}; set the option `library` to the path of libopenvino_c.so")
        })?;
        let device = Device::open(&self.device)?;
        device.set("INFERENCE_PRECISION_HINT", &self.precision)?;
        if self.device == "CPU" {
            // Otherwise activations are rounded to 8 bits beside quantized weights.
            device.set("DYNAMIC_QUANTIZATION_GROUP_SIZE", "0")?;
            device.set("INFERENCE_NUM_THREADS", &self.threads.map_or(0, NonZeroU16::get).to_string())?;
        }
        Ok(device)
    }
}

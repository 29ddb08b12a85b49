//! Finding a provider that pip has installed beside ONNX Runtime.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

const BEFORE_NAME: &str = "onnxruntime_providers_";

/// `qnn`, for the `stem` of the file `libonnxruntime_providers_qnn.so`.
pub fn short_provider_name(stem: &str) -> Option<&str> {
    stem.rsplit_once(BEFORE_NAME).map(|(_, name)| name)
}

/// `QNNExecutionProvider`, for `qnn`.
pub fn full_provider_name(short: &str) -> String {
    format!("{}ExecutionProvider", short.to_uppercase())
}

/// The plugin library of the provider `name`, given ONNX Runtime's own at `onnxruntime/capi/`.
pub(super) fn find(name: &str, onnxruntime: &Path) -> Option<PathBuf> {
    let packages = onnxruntime.canonicalize().ok()?.ancestors().nth(3)?.to_owned();
    let name = name.to_ascii_lowercase();
    let file = format!("{DLL_PREFIX}{BEFORE_NAME}{name}{DLL_SUFFIX}");
    let folders = [format!("onnxruntime_{name}"), format!("onnxruntime_ep_{name}")];
    folders.into_iter().map(|folder| packages.join(folder).join(&file)).find(|library| library.is_file())
}

/// The option that names a second library of the package, for a provider that does not find that itself.
pub(super) fn companion(library: &Path, options: &[(String, String)]) -> Option<(String, String)> {
    let npu = library.with_file_name(format!("{DLL_PREFIX}QnnHtp{DLL_SUFFIX}"));
    let is_chosen = options.iter().any(|(key, _)| key == "backend_path" || key == "backend_type");
    (npu.is_file() && !is_chosen).then(|| ("backend_path".into(), npu.to_string_lossy().into()))
}

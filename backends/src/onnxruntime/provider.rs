//! An execution provider, loaded into this process. It can abort or hang, so the driver does that in a child.

use std::env::consts::DLL_EXTENSION;
use std::ffi::{CStr, CString, c_char};
use std::path::{Path, PathBuf, is_separator};
use std::sync::{Arc, Mutex, PoisonError};
use std::{mem, ptr, slice};

use ort::AsPointer;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use ort::sys::OrtEpDevice;
use subgraft::HookError;
use subgraft::runtime::Kernel;

use super::assignment::{self, Assignment};
use super::session::Compiled;
use super::value::call;
use super::{OnnxRuntime, Stored, library, package};

/// With this setting, a session fails as soon as a provider has claimed a node that it would compile.
const NO_COMPILING: &str = "session.disable_model_compile";
/// What that failure says.
const WOULD_COMPILE: &str = "User disabled EP compilation";

/// Stands for every name but its own under which a program may register a plugin library.
const ALIAS: &str = "alias";

/// A provider with its options.
pub struct Provider {
    environment: Environment,
    source: Source,
    /// Its library, if it goes by the name that it was registered under, and so may go by another.
    renamable: Option<PathBuf>,
    /// The same provider under [`ALIAS`], once that is asked for.
    alias: Option<Source>,
    options: Vec<(CString, CString)>,
    reader: assignment::Reader,
    log: Arc<Mutex<Vec<Logged>>>,
}

/// How a session gets the provider.
enum Source {
    Devices(Vec<*const OrtEpDevice>),
    /// By its full name.
    BuiltIn(CString),
}

/// A line of a session's log, and whether it is an error.
type Logged = (String, bool);

impl Provider {
    /// `name` is the path of a plugin library, or else the name of a provider that is built in or installed.
    pub fn load(
        host: &OnnxRuntime,
        name: &Path,
        mut options: Vec<(String, String)>,
    ) -> Result<Self, HookError> {
        let environment = library::environment(host)?;
        let onnxruntime = library::path(host)?;
        let reader = assignment::Reader::new(&onnxruntime)?;
        let short = name.to_string_lossy();
        let (source, renamable) = if let Some(source) = built_in(&environment, &short)? {
            (source, None)
        } else {
            let is_path =
                name.extension().is_some_and(|it| it == DLL_EXTENSION) || short.contains(is_separator);
            let found =
                if is_path { Some(name.canonicalize()?) } else { package::find(&short, &onnxruntime) };
            let library = found.ok_or_else(|| not_found(&onnxruntime))?;
            options.extend(package::companion(&library, &options));
            let own_name = own_name(&library);
            let (name, source) = plugin(&environment, &library, &own_name)?;
            (source, (name == own_name).then_some(library))
        };
        let for_c = |(key, value): (String, String)| Ok((CString::new(key)?, CString::new(value)?));
        let options = options.into_iter().map(for_c).collect::<Result<_, HookError>>()?;
        Ok(Self { environment, source, renamable, alias: None, options, reader, log: Arc::default() })
    }

    /// Compiles `model`, and tells where its nodes went.
    pub fn assign(&self, model: Stored<'_>) -> Result<Assignment, HookError> {
        self.reader.read(&model.open(self.builder(&self.source)?)?)
    }

    /// Like [`assign`](Self::assign), but stops with nothing if the provider would compile a node.
    pub fn glance(&self, model: Stored<'_>) -> Result<Option<Assignment>, HookError> {
        self.glance_with(&self.source, model)
    }

    /// A [`glance`](Self::glance) as in a program that gives the provider another name. It fails if none can.
    pub fn glance_under_alias(&mut self, model: Stored<'_>) -> Result<(), HookError> {
        if let Some(library) = self.renamable.take() {
            let (name, source) = plugin(&self.environment, &library, ALIAS)?;
            self.alias = (name == ALIAS).then_some(source);
        }
        let alias = self.alias.as_ref().ok_or("its name is fixed")?;
        self.glance_with(alias, model).map(drop)
    }

    fn glance_with(&self, source: &Source, model: Stored<'_>) -> Result<Option<Assignment>, HookError> {
        let builder = self.builder(source)?;
        let builder = builder.with_config_entry(NO_COMPILING, "1").map_err(<ort::Error>::from)?;
        match model.open(builder) {
            Err(error) if error.message().contains(WOULD_COMPILE) => Ok(None),
            session => self.reader.read(&session?).map(Some),
        }
    }

    /// Compiles `model`, to be run.
    pub fn kernel(&self, model: Stored<'_>) -> Result<Box<dyn Kernel>, HookError> {
        Ok(Box::new(Compiled::of(model.open(self.builder(&self.source)?)?, true, None)?))
    }

    /// Compiles `model`, and writes it to `target` with `EPContext` nodes that hold the provider's kernels.
    pub fn save(&self, model: Stored<'_>, target: &Path) -> Result<(), HookError> {
        let target = target.to_str().ok_or("the path of the temporary folder is not UTF-8")?;
        let mut builder = self.builder(&self.source)?;
        for (key, value) in [("enable", "1"), ("embed_mode", "1"), ("file_path", target)] {
            builder =
                builder.with_config_entry(format!("ep.context_{key}"), value).map_err(<ort::Error>::from)?;
        }
        model.open(builder)?;
        Ok(())
    }

    /// Loads `model` without the provider, which tells whose fault a failure is.
    pub fn load_on_host(&self, model: Stored<'_>) -> Result<(), HookError> {
        let builder = || -> ort::Result<_> {
            // Unless a device is named, `ort` lets ONNX Runtime choose among all.
            let host = self
                .environment
                .devices()
                .filter(|device| device.ep().is_ok_and(|it| it == assignment::HOST));
            let builder = Session::builder(&self.environment)?.with_devices(host, None)?;
            Ok(builder.with_optimization_level(GraphOptimizationLevel::Level1)?)
        };
        model.open(builder()?)?;
        Ok(())
    }

    /// What sessions have logged since the last call.
    pub fn take_log(&self) -> Vec<Logged> {
        mem::take(&mut self.log.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn builder(&self, source: &Source) -> ort::Result<SessionBuilder> {
        let log = self.log.clone();
        let logger = move |level, _: &str, _: &str, _: &str, message: &str| {
            let line = (message.into(), level != LogLevel::Warning);
            log.lock().unwrap_or_else(PoisonError::into_inner).push(line);
        };
        let mut builder = Session::builder(&self.environment)?
            .with_config_entry(assignment::RECORD, "1")?
            .with_logger(Arc::new(logger))?
            .with_log_level(LogLevel::Warning)?;
        let (keys, values): (Vec<_>, Vec<_>) =
            self.options.iter().map(|(key, value)| (key.as_ptr(), value.as_ptr())).unzip();
        library::take_logged_error();
        // SAFETY: the handles are alive, and there is a value for each key.
        let appended = unsafe {
            match source {
                Source::Devices(devices) => call!(SessionOptionsAppendExecutionProvider_V2(
                    builder.ptr_mut(),
                    self.environment.ptr().cast_mut(),
                    devices.as_ptr(),
                    devices.len(),
                    keys.as_ptr(),
                    values.as_ptr(),
                    keys.len(),
                )),
                Source::BuiltIn(name) => call!(SessionOptionsAppendExecutionProvider(
                    builder.ptr_mut(),
                    name.as_ptr(),
                    keys.as_ptr(),
                    values.as_ptr(),
                    keys.len(),
                )),
            }
        };
        appended.map_err(|error| library::take_logged_error().map_or(error, ort::Error::new))?;
        Ok(builder)
    }
}

fn built_in(environment: &Environment, short: &str) -> Result<Option<Source>, HookError> {
    let is_meant = |name: &String| {
        name.eq_ignore_ascii_case(short) || name.eq_ignore_ascii_case(&format!("{short}ExecutionProvider"))
    };
    let Some(name) = available()?.into_iter().find(is_meant) else { return Ok(None) };
    let mut devices = environment.devices().filter(|device| device.ep().is_ok_and(|it| it == name));
    Ok(Some(match devices.next() {
        Some(device) => Source::Devices(vec![device.ptr()]),
        None => Source::BuiltIn(CString::new(name.as_str())?),
    }))
}

/// The name to register `library` under. Qualcomm's provider signs its compiled models with it.
fn own_name(library: &Path) -> String {
    let stem = library.file_stem().unwrap_or_default().to_string_lossy();
    package::full_provider_name(package::short_provider_name(&stem).unwrap_or(&stem))
}

/// Registers `library` under `name`. Also gives the name that its provider then goes by.
fn plugin(environment: &Environment, library: &Path, name: &str) -> Result<(String, Source), HookError> {
    if !library.is_file() {
        return Err("it is not a file".into());
    }
    let earlier: Vec<_> = environment.devices().map(|device| device.ptr()).collect();
    environment.register_ep_library(name, library)?;
    let mut added = environment.devices().filter(|device| !earlier.contains(&device.ptr())).peekable();
    let name = added.peek().ok_or("it finds no device on this machine")?.ep()?;
    let own = added.filter(|device| device.ep().is_ok_and(|other| other == name));
    Ok((name.into(), Source::Devices(own.map(|device| device.ptr()).collect())))
}

/// The full names of the providers in the loaded library, but for the host's.
fn available() -> ort::Result<Vec<String>> {
    let mut names: *mut *mut c_char = ptr::null_mut();
    let mut count = 0;
    // SAFETY: the call gives `count` C strings, at least the host's, which are copied before they are released.
    unsafe {
        call!(GetAvailableProviders(&mut names, &mut count))?;
        let copies = slice::from_raw_parts(names, count as usize).iter().map(|&name| CStr::from_ptr(name));
        let copies = copies.map(|name| name.to_string_lossy().into_owned());
        let others = copies.filter(|name| name != assignment::HOST).collect();
        call!(ReleaseAvailableProviders(names, count))?;
        Ok(others)
    }
}

fn not_found(onnxruntime: &Path) -> String {
    format!(
        "it is neither built into `{}` nor installed beside it\n\
         install its package there, such as `onnxruntime-qnn` for `qnn`, or give the path of its library",
        onnxruntime.display(),
    )
}

//! The library's entry points, and the factory that makes a provider for each session.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use ort_sys::{
    OrtApiBase, OrtEpDevice, OrtHardwareDevice, OrtHardwareDeviceType, OrtLogger, OrtSessionOptions,
    OrtStatusPtr,
};

use crate::abi::{FactoryTable, Handle, VERSION};
use crate::api::{Api, Result, hand_over, slice, take_back};
use crate::claim::Claimant;
use crate::context::Storage;
use crate::provider::{Provider, name};

/// What ONNX Runtime puts before each provider option: the provider's name, in lower case.
const OPTION_PREFIX: &str = "ep.subgraftexecutionprovider.";

/// The release before wants copying kernels of every provider, even of one on the processor.
const OLDEST: [u32; 3] = [1, 23, 1];
/// Earlier releases give fused nodes of different graphs the same name, and then fail.
const FIRST_TO_NAME_GRAPHS_APART: [u32; 3] = [1, 24, 4];

#[repr(C)]
struct Factory {
    table: FactoryTable,
    api: Api,
    names_graphs_apart: bool,
}

/// Makes the library's one factory.
///
/// # Safety
/// Only ONNX Runtime may call it, as `onnxruntime_ep_c_api.h` describes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn CreateEpFactories(
    _registered_name: *const c_char,
    base: *const OrtApiBase,
    _logger: *const OrtLogger,
    factories: *mut *mut c_void,
    capacity: usize,
    count: *mut usize,
) -> OrtStatusPtr {
    let table = FactoryTable {
        version: VERSION,
        name,
        vendor,
        supported_devices,
        create_provider,
        release_provider,
        vendor_id: zero,
        provider_version,
        validate_compiled_model: None,
        create_allocator,
        release_allocator,
        create_data_transfer,
        is_stream_aware: zero,
        create_stream: None,
    };
    // SAFETY: the tables are static, and every version starts with the functions that make a status.
    unsafe {
        let release = CStr::from_ptr(((*base).GetVersionString)()).to_string_lossy();
        let release: Vec<u32> = release.split('.').map_while(|part| part.parse().ok()).collect();
        let Some(api) = ((*base).GetApi)(VERSION).as_ref().filter(|_| release[..] >= OLDEST[..]).map(Api)
        else {
            let make_status = (*((*base).GetApi)(1)).CreateStatus;
            let message = c"Subgraft: the provider needs ONNX Runtime 1.23.1 or later";
            return make_status(ort_sys::OrtErrorCode::ORT_EP_FAIL, message.as_ptr());
        };
        *count = capacity.min(1);
        if capacity > 0 {
            let names_graphs_apart = release[..] >= FIRST_TO_NAME_GRAPHS_APART[..];
            *factories = hand_over(Factory { table, api, names_graphs_apart });
        }
    }
    OrtStatusPtr::default()
}

/// Ends a factory.
///
/// # Safety
/// It must come from [`CreateEpFactories`], and not be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ReleaseEpFactory(factory: *mut c_void) -> OrtStatusPtr {
    // SAFETY: as the caller promises.
    unsafe { take_back::<Factory>(factory) };
    OrtStatusPtr::default()
}

/// Kernels work on the processor's memory, so the provider offers itself for that device alone.
unsafe extern "system" fn supported_devices(
    this: Handle,
    devices: *const *const OrtHardwareDevice,
    device_count: usize,
    offers: *mut *mut OrtEpDevice,
    capacity: usize,
    count: *mut usize,
) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes the factory, and arrays of the stated lengths.
    unsafe {
        let api = (*this.cast::<Factory>()).api;
        *count = 0;
        api.answer(|| {
            // The type is read as the integer that it is in C, since a newer release may know more devices.
            let type_of = std::mem::transmute::<
                unsafe extern "system" fn(*const OrtHardwareDevice) -> OrtHardwareDeviceType,
                unsafe extern "system" fn(*const OrtHardwareDevice) -> i32,
            >(api.HardwareDevice_Type);
            let is_cpu =
                |&&device: &&_| type_of(device) == OrtHardwareDeviceType::OrtHardwareDeviceType_CPU as i32;
            if let Some(&cpu) = slice(devices, device_count).iter().find(is_cpu).filter(|_| capacity > 0) {
                api.check((api.for_providers().create_device)(this, cpu, null(), null(), offers))?;
                *count = 1;
            }
            Ok(())
        })
    }
}

unsafe extern "system" fn create_provider(
    this: Handle,
    _devices: Handle,
    _metadata: Handle,
    _device_count: usize,
    session: *const OrtSessionOptions,
    logger: *const OrtLogger,
    provider: *mut Handle,
) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes the factory, live options, and a logger that outlives the provider.
    unsafe {
        let Factory { api, names_graphs_apart, .. } = *this.cast::<Factory>();
        api.answer(|| {
            let config = session_config(api, session)?;
            *provider = hand_over(Provider {
                table: Provider::TABLE,
                api,
                logger,
                claimant: Claimant::new(provider_options(&config))?,
                storage: Storage::new(&config)?,
                names_graphs_apart,
                progress: Default::default(),
            });
            Ok(())
        })
    }
}

fn provider_options(config: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let own =
        |(key, value): (&String, &String)| Some((key.strip_prefix(OPTION_PREFIX)?.into(), value.clone()));
    let mut options: BTreeMap<_, _> = config.iter().filter_map(own).collect();
    // Nothing reads back what `SetIntraOpNumThreads` sets. Zero means ONNX Runtime's own choice.
    if let Some(threads) = config.get("session.intra_op_num_threads").filter(|&count| count != "0") {
        options.entry("threads".into()).or_insert(threads.clone());
    }
    options
}

unsafe fn session_config(api: Api, session: *const OrtSessionOptions) -> Result<BTreeMap<String, String>> {
    // SAFETY: the entries are ours to release, once their texts are copied.
    unsafe {
        let entries = api.get(|out| (api.GetSessionOptionsConfigEntries)(session, out))?;
        let (mut keys, mut values, mut count) = (null(), null(), 0);
        (api.GetKeyValuePairs)(entries, &mut keys, &mut values, &mut count);
        let texts = |list| slice(list, count).iter().map(|&text| CStr::from_ptr(text).to_string_lossy());
        let config = texts(keys).zip(texts(values)).map(|(key, value)| (key.into(), value.into())).collect();
        (api.ReleaseKeyValuePairs)(entries);
        Ok(config)
    }
}

unsafe extern "system" fn release_provider(_: Handle, provider: Handle) {
    // SAFETY: it comes from `create_provider`.
    unsafe { take_back::<Provider>(provider) }
}

extern "system" fn vendor(_: Handle) -> *const c_char {
    c"Subgraft".as_ptr()
}

extern "system" fn zero<T: Default>(_: Handle) -> T {
    T::default()
}

extern "system" fn provider_version(_: Handle) -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// None means ONNX Runtime's own.
unsafe extern "system" fn create_allocator(
    _: Handle,
    _: Handle,
    _: Handle,
    out: *mut Handle,
) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes a place for the result.
    unsafe { *out = null_mut() };
    OrtStatusPtr::default()
}

extern "system" fn release_allocator(_: Handle, _: Handle) {}

unsafe extern "system" fn create_data_transfer(_: Handle, out: *mut Handle) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes a place for the result.
    unsafe { *out = null_mut() };
    OrtStatusPtr::default()
}

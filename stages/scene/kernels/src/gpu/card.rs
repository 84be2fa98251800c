//! A GPU and its memory. Every launch and upload passes through here, and is counted.

use super::kernel::{Arg, Body, Constants, Kernel};
use super::quad::Line;
use bytemuck::Pod;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;
use cubecl::server::Handle;
use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

/// The threads of a cube, in all kernels but the convolutions.
pub(crate) const CUBE: usize = 256;

/// Bytes on a device. A clone shares them.
#[derive(Clone)]
pub struct Buffer(pub(super) Handle);

impl Buffer {
    pub(crate) fn bytes(&self) -> usize {
        self.0.size_in_used() as usize
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Threads {
    pub cubes: usize,
    pub in_cube: usize,
}

impl Threads {
    /// At least `count`. A kernel must let the rest do no harm.
    pub fn each(count: usize) -> Self {
        Self::cubes(count.div_ceil(CUBE))
    }

    pub fn cubes(cubes: usize) -> Self {
        Self { cubes, in_cube: CUBE }
    }
}

/// What has been asked of a card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub launches: usize,
    /// In bytes.
    pub uploaded: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Abilities {
    /// Whether it has NVIDIA's `ldmatrix`, and `mma` for bf16.
    pub tensor_cores: bool,
    pub shared_bytes: usize,
    pub largest_buffer: u64,
}

pub(super) trait Driver {
    fn blank(&self, bytes: usize) -> Handle;
    fn upload(&self, bytes: &[u8]) -> Handle;
    fn download(&self, handles: Vec<Handle>) -> Result<Vec<f32>, String>;
    fn launch(&self, kernel: Kernel, cubes: usize, args: &[Arg]);
}

/// A clone shares the device and the counts.
#[derive(Clone)]
pub struct Card {
    driver: Rc<dyn Driver>,
    abilities: Abilities,
    usage: Rc<Cell<Usage>>,
}

impl Card {
    /// The default device of a runtime, which must be there.
    pub fn open<R: Runtime>() -> Self {
        let client = R::client(&Default::default());
        let (properties, bf16) = (client.properties(), StorageType::from(ElemType::Float(FloatKind::BF16)));
        let matmul = &properties.features.matmul;
        let abilities = Abilities {
            tensor_cores: matmul.ldmatrix.contains(&bf16)
                && matmul.mma.iter().any(|mma| mma.a_type == bf16 && (mma.m, mma.n, mma.k) == (16, 8, 16)),
            shared_bytes: properties.hardware.max_shared_memory_size,
            largest_buffer: properties.memory.max_page_size,
        };
        Self::new(Rc::new(client), abilities)
    }

    pub(super) fn new(driver: Rc<dyn Driver>, abilities: Abilities) -> Self {
        Self { driver, abilities, usage: Rc::default() }
    }

    /// Whether bf16 convolutions go to tensor cores. With none they are right, but slower than in f32.
    pub fn has_bf16(&self) -> bool {
        self.abilities.tensor_cores
    }

    /// In bytes. Kernels count words in 32 bits, and this leaves room for a volume's padding.
    pub fn largest_tensor(&self) -> u64 {
        self.abilities.largest_buffer.min(8 << 30)
    }

    pub(crate) fn shared_bytes(&self) -> usize {
        self.abilities.shared_bytes
    }

    pub fn usage(&self) -> Usage {
        self.usage.get()
    }

    /// For a kernel to fill.
    pub(crate) fn blank(&self, bytes: usize) -> Buffer {
        Buffer(self.driver.blank(bytes))
    }

    /// At least so many bytes.
    pub fn zeros(&self, bytes: usize) -> Buffer {
        let lines = bytes.div_ceil(16);
        let buffer = self.blank(16 * lines);
        self.launch(clear::expand, Threads::each(lines), &[Arg::Write(&buffer)], 0u32);
        buffer
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Buffer {
        self.usage.update(|usage| Usage { uploaded: usage.uploaded + size_of_val(values), ..usage });
        Buffer(self.driver.upload(bytemuck::cast_slice(values)))
    }

    /// The buffers' numbers, end to end. It waits for the device.
    pub fn download<'a>(&self, buffers: impl IntoIterator<Item = &'a Buffer>) -> Result<Vec<f32>, String> {
        self.driver.download(buffers.into_iter().map(|buffer| buffer.0.clone()).collect())
    }

    pub(crate) fn launch<P, C: Constants>(
        &self,
        body: impl Body<P, C>,
        threads: Threads,
        args: &[Arg],
        constants: C,
    ) {
        self.usage.update(|usage| Usage { launches: usage.launches + 1, ..usage });
        self.driver.launch(Kernel::new(body, threads.in_cube, args, constants), threads.cubes, args);
    }
}

#[cube]
fn clear(buffer: &mut Array<Line>, #[comptime] word: u32) {
    if ABSOLUTE_POS < buffer.len() {
        buffer[ABSOLUTE_POS] = Line::new(word);
    }
}

struct For<R>(Kernel, PhantomData<R>);

impl<R: Runtime> KernelMetadata for For<R> {
    fn name(&self) -> &'static str {
        self.0.name
    }

    fn id(&self) -> KernelId {
        self.0.id.clone()
    }

    fn address_type(&self) -> StorageType {
        AddressType::U32.unsigned_type()
    }
}

impl<R: Runtime> CubeKernel for For<R> {
    fn define(&self) -> KernelDefinition {
        self.0.define::<R>()
    }
}

impl<R: Runtime> Driver for ComputeClient<R> {
    fn blank(&self, bytes: usize) -> Handle {
        self.empty(bytes)
    }

    fn upload(&self, bytes: &[u8]) -> Handle {
        self.create_from_slice(bytes)
    }

    fn download(&self, handles: Vec<Handle>) -> Result<Vec<f32>, String> {
        let buffers =
            cubecl::future::block_on(self.read_async(handles)).map_err(|error| error.to_string())?;
        let floats: Vec<Vec<f32>> =
            buffers.iter().map(|bytes| bytemuck::pod_collect_to_vec::<u8, _>(bytes)).collect();
        Ok(floats.concat())
    }

    fn launch(&self, kernel: Kernel, cubes: usize, args: &[Arg]) {
        let mut launcher = KernelLauncher::<R>::new(kernel.settings());
        let items = launcher.with_scope(|scope| (kernel.items)(scope));
        assert_eq!(items.len(), args.len(), "the arguments of {}", kernel.name);
        for (&arg, item) in args.iter().zip(items) {
            match arg {
                Arg::Read(buffer) | Arg::Write(buffer) => {
                    let length = buffer.bytes() / item.storage_type().size();
                    #[allow(unsafe_code)]
                    // SAFETY: the length is the buffer's own.
                    let array = unsafe { ArrayArg::from_raw_parts(buffer.0.clone(), length) };
                    launcher.register_array(array, item);
                }
                Arg::Index(index) => launcher.register_scalar(index as u32),
                Arg::Number(number) => launcher.register_scalar(number),
            }
        }
        // Vulkan allows 65,535 cubes along an axis, so there may be a few more than were asked for.
        let down = cubes.div_ceil(65_535);
        let count = CubeCount::Static(cubes.div_ceil(down) as u32, down as u32, 1);
        launcher.launch(count, For::<R>(kernel, PhantomData), self);
    }
}

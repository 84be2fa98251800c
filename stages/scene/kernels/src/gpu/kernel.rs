//! Making a kernel of a `#[cube]` function.
//!
//! CubeCL's own launchers need a device before they can give a kernel's source. These do not, so a machine
//! with no card can compile exactly what a step would launch.

use super::Buffer;
use cubecl::prelude::*;
use std::fmt::Debug;
use std::hash::Hash;

/// A buffer is only bytes. The kernel's signature says what it holds.
#[derive(Clone, Copy)]
pub(crate) enum Arg<'a> {
    Read(&'a Buffer),
    Write(&'a Buffer),
    /// For a `u32`.
    Index(usize),
    Number(f32),
}

pub(crate) trait Parameter {
    fn item(scope: &Scope) -> Type;
    fn declare(builder: &mut KernelBuilder, written: bool) -> Self;
}

impl<T: CubePrimitive> Parameter for NativeExpand<Array<T>> {
    fn item(scope: &Scope) -> Type {
        T::as_type(scope)
    }

    fn declare(builder: &mut KernelBuilder, written: bool) -> Self {
        let item = T::as_type(&builder.scope);
        if written { builder.output_array(item) } else { builder.input_array(item) }.into()
    }
}

macro_rules! scalar {
    ($scalar:ty) => {
        impl Parameter for NativeExpand<$scalar> {
            fn item(scope: &Scope) -> Type {
                <$scalar>::as_type(scope)
            }

            fn declare(builder: &mut KernelBuilder, _: bool) -> Self {
                <$scalar as LaunchArg>::expand(&(), builder)
            }
        }
    };
}
scalar!(u32);
scalar!(f32);

/// What is compiled into a kernel, and so tells it from others of the same function.
pub(crate) trait Constants: Copy + Debug + Eq + Hash + Send + Sync + 'static {}
impl<C: Copy + Debug + Eq + Hash + Send + Sync + 'static> Constants for C {}

/// The `expand` of a `#[cube]` function that takes arrays and scalars `P`, and then one `#[comptime]` value.
pub(crate) trait Body<P, C>: Send + Sync + 'static {
    fn items(scope: &Scope) -> Vec<Type>;
    fn expand(&self, builder: &mut KernelBuilder, written: &[bool], constants: C);
}

macro_rules! bodies {
    () => {};
    ($first:ident $($rest:ident)*) => {
        bodies!(@one $first $($rest)*);
        bodies!($($rest)*);
    };
    (@one $($each:ident)*) => {
        impl<F, C, $($each: Parameter),*> Body<($($each,)*), C> for F
        where
            F: Fn(&mut Scope, $($each,)* C) + Send + Sync + 'static,
        {
            fn items(scope: &Scope) -> Vec<Type> {
                vec![$($each::item(scope)),*]
            }

            #[allow(non_snake_case)]
            fn expand(&self, builder: &mut KernelBuilder, written: &[bool], constants: C) {
                let mut written = written.iter();
                $(let $each = $each::declare(builder, written.next() == Some(&true));)*
                self(&mut builder.scope, $($each,)* constants)
            }
        }
    };
}
bodies!(P1 P2 P3 P4 P5 P6 P7 P8 P9 P10);

pub(crate) struct Kernel {
    /// The function's path.
    pub name: &'static str,
    pub id: KernelId,
    /// The type of each scalar, and of each array's items.
    pub items: fn(&Scope) -> Vec<Type>,
    expand: Box<dyn Fn(&mut KernelBuilder) + Send + Sync>,
}

impl Kernel {
    pub fn new<P, C: Constants, F: Body<P, C>>(body: F, threads: usize, args: &[Arg], constants: C) -> Self {
        let path = std::any::type_name::<F>();
        let written: Vec<bool> = args.iter().map(|arg| matches!(arg, Arg::Write(_))).collect();
        Self {
            name: path.split_once("::expand").map_or(path, |(name, _)| name),
            id: KernelId::new::<F>().cube_dim(CubeDim::new_1d(threads as u32)).info(constants),
            items: F::items,
            expand: Box::new(move |builder| body.expand(builder, &written, constants)),
        }
    }

    pub fn settings(&self) -> KernelSettings {
        KernelSettings::default().cube_dim(self.id.cube_dim).kernel_name(self.name.replace("::", "_"))
    }

    pub fn define<R: Runtime>(&self) -> KernelDefinition {
        let mut builder = KernelBuilder::default();
        builder.runtime_properties(R::target_properties());
        AddressType::U32.register(&mut builder.scope);
        (self.expand)(&mut builder);
        builder.build(self.settings())
    }
}

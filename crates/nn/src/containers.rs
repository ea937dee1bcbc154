//! The standard types that may be fields of a module.

use std::marker::PhantomData;

use tapegrad_autodiff::{Float, Param};

use crate::{Module, ParamPath, Visitor};

/// Writes both walks from one body, in which `$visit` is the method and `$this` is `self`.
macro_rules! module {
    ([$($generics:tt)*] $Type:ty, |$this:pat_param, $path:pat_param, $visitor:pat_param, $visit:ident| $body:expr) => {
        #[allow(unused_macros, reason = "a leaf has nothing to walk into")]
        impl<T: Float, $($generics)*> Module<T> for $Type {
            #[inline]
            fn visit<'a>(&'a self, $path: &ParamPath<'_>, $visitor: &mut Visitor<'_, &'a Param<T>>) {
                macro_rules! $visit { () => { Module::<T>::visit } }
                let $this = self;
                $body
            }

            #[inline]
            fn visit_mut<'a>(
                &'a mut self,
                $path: &ParamPath<'_>,
                $visitor: &mut Visitor<'_, &'a mut Param<T>>,
            ) {
                macro_rules! $visit { () => { Module::<T>::visit_mut } }
                let $this = self;
                $body
            }
        }
    };
}

module!([] Param<T>, |param, path, visitor, visit| visitor(path, param));

module!([M: Module<T>] Option<M>, |option, path, visitor, visit| {
    if let Some(module) = option {
        visit!()(module, path, visitor);
    }
});

macro_rules! lists {
    ($([$($generics:tt)*] $List:ty;)*) => {$(
        module!([M: Module<T>, $($generics)*] $List, |list, path, visitor, visit| {
            for (index, module) in (0..).zip(list) {
                visit!()(module, &path.index(index), visitor);
            }
        });
    )*};
}

lists!([] [M]; [] Vec<M>; [const N: usize] [M; N];);

macro_rules! tuples {
    () => {};
    ($($M:ident $module:ident)+) => {
        module!([$($M: Module<T>),+] ($($M,)+), |($($module,)+), path, visitor, visit| {
            let mut count = 0;
            $(count += 1; visit!()($module, &path.index(count - 1), visitor);)+
        });
        tuples!(@shorter $($M $module)+);
    };
    (@shorter $First:ident $first:ident $($rest:tt)*) => { tuples!($($rest)*); };
}

tuples!(A a B b C c D d E e F f G g H h I i J j K k L l M m N n O o P p);

macro_rules! pointers {
    ($($Pointer:ty),*) => {$(
        impl<T: Float, M: Module<T> + ?Sized> Module<T> for $Pointer {
            #[inline]
            fn visit<'a>(&'a self, path: &ParamPath<'_>, visitor: &mut Visitor<'_, &'a Param<T>>) {
                M::visit(self, path, visitor);
            }

            #[inline]
            fn visit_mut<'a>(
                &'a mut self,
                path: &ParamPath<'_>,
                visitor: &mut Visitor<'_, &'a mut Param<T>>,
            ) {
                M::visit_mut(self, path, visitor);
            }
        }
    )*};
}

pointers!(Box<M>, &mut M);

macro_rules! settings {
    ($($Setting:ty)*) => {$(module!([] $Setting, |_, _, _, visit| ());)*};
}

// `Tensor` is left out, so that a weight that is not in a `Param` cannot go untrained unnoticed.
settings!(() bool usize isize u32 u64 i32 i64 f32 f64 String);
module!([U: ?Sized] PhantomData<U>, |_, _, _, visit| ());

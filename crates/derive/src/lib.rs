//! `#[derive(Module)]`. Use it through `tapegrad` or `tapegrad-nn`.

mod expand;
mod fields;

use proc_macro::TokenStream;
use quote::quote;

/// Implements `Module` by visiting each field under its name. The trait lists the attributes.
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: TokenStream) -> TokenStream {
    derive(input, quote!(::tapegrad))
}

/// Implements `Module` by visiting each field under its name. The trait lists the attributes.
// A macro cannot tell which crate re-exported it, so `tapegrad-nn` has one of its own.
#[proc_macro_derive(NnModule, attributes(module))]
pub fn derive_nn_module(input: TokenStream) -> TokenStream {
    derive(input, quote!(::tapegrad_nn))
}

fn derive(input: TokenStream, home: proc_macro2::TokenStream) -> TokenStream {
    syn::parse(input)
        .and_then(|input| expand::module(&input, &home))
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

//! Writes the implementation.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, Generics, Ident, Result, Type, WherePredicate, parse_quote};

use crate::fields::{Variant, variants};

pub fn module(input: &DeriveInput, home: &TokenStream) -> Result<TokenStream> {
    let (name, variants) = (&input.ident, variants(input)?);
    let types = variants.iter().flat_map(|variant| &variant.fields).map(|field| field.ty);
    // A bound on a recursive field would depend on itself.
    let own_names = [name.clone(), Ident::new("Self", Span::call_site())];
    let types = types.filter(|ty| !mentions(ty, &own_names));

    let declared = float_parameter(&input.generics);
    let float = declared.cloned().unwrap_or_else(|| format_ident!("__T"));
    let mut generics = input.generics.clone();
    let parameters = generics.type_params().map(|parameter| parameter.ident.clone());
    let others: Vec<Ident> = parameters.filter(|ident| *ident != float).collect();
    let (open, mut closed): (Vec<&Type>, Vec<&Type>) = types.partition(|ty| mentions(ty, &others));
    if declared.is_some() {
        // The bodies check these fields.
        closed.clear();
    } else {
        generics.params.push(parse_quote!(#float));
    }
    let bounds = &mut generics.make_where_clause().predicates;
    bounds.push(parse_quote!(#float: #home::Float));
    for ty in open.iter().chain(&closed) {
        bounds.push(parse_quote!(#ty: #home::Module<#float>));
    }

    let check = check_fields(input, &closed, home);
    let visit = walk(&variants, quote!(ref), "visit", &float, home);
    let visit_mut = walk(&variants, quote!(ref mut), "visit_mut", &float, home);
    let (parameters, _, bounds) = generics.split_for_impl();
    let (_, arguments, _) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #home::Module<#float> for #name #arguments #bounds {
            #[inline]
            fn visit<'__module>(
                &'__module self,
                __path: &#home::ParamPath<'_>,
                __visitor: &mut #home::Visitor<'_, &'__module #home::Param<#float>>,
            ) {
                #visit
            }

            #[inline]
            fn visit_mut<'__module>(
                &'__module mut self,
                __path: &#home::ParamPath<'_>,
                __visitor: &mut #home::Visitor<'_, &'__module mut #home::Param<#float>>,
            ) {
                #visit_mut
            }
        }

        #check
    })
}

/// The type parameter that is bounded by `Float` or defaults to a float.
fn float_parameter(generics: &Generics) -> Option<&Ident> {
    let signs = ["Float", "f32", "f64"].map(|sign| Ident::new(sign, Span::call_site()));
    let is_sign = |path: &syn::Path| path.segments.last().is_some_and(|s| signs.contains(&s.ident));
    let is_float = |bound: &syn::TypeParamBound| match bound {
        syn::TypeParamBound::Trait(bound) => is_sign(&bound.path),
        _ => false,
    };
    let bounded_later = |ident: &Ident| {
        generics.where_clause.iter().flat_map(|clause| &clause.predicates).any(|predicate| {
            matches!(predicate, WherePredicate::Type(predicate)
                if mentions(&predicate.bounded_ty, std::slice::from_ref(ident))
                    && predicate.bounds.iter().any(is_float))
        })
    };
    let found = generics.type_params().find(|parameter| {
        parameter.bounds.iter().any(is_float)
            || matches!(&parameter.default, Some((_, Type::Path(default))) if is_sign(&default.path))
            || bounded_later(&parameter.ident)
    });
    found.map(|parameter| &parameter.ident)
}

fn mentions(tokens: &impl ToTokens, idents: &[Ident]) -> bool {
    tokens.to_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => idents.contains(&ident),
        TokenTree::Group(group) => mentions(&group.stream(), idents),
        _ => false,
    })
}

/// A bound that can never hold would be reported only where the module is used. This reports it
/// at the field. The literal takes the fields' number type, or falls back if they have none.
fn check_fields(input: &DeriveInput, types: &[&Type], home: &TokenStream) -> TokenStream {
    let (parameters, _, bounds) = input.generics.split_for_impl();
    let numbers =
        types.iter().map(|ty| Ident::new("_number", Span::call_site().located_at(ty.span())));
    quote! {
        const _: () = {
            fn field<T: #home::Float, M: #home::Module<T> + ?Sized>(_: T) {}
            #[allow(dead_code, clippy::extra_unused_type_parameters)]
            fn fields #parameters () #bounds {
                let _number = 0.0;
                #(field::<_, #types>(#numbers);)*
            }
        };
    }
}

fn walk(
    variants: &[Variant],
    borrow: TokenStream,
    method: &str,
    float: &Ident,
    home: &TokenStream,
) -> TokenStream {
    let method = format_ident!("{method}");
    let arms = variants.iter().map(|Variant { constructor, fields }| {
        let members = fields.iter().map(|field| &field.member);
        let bindings: Vec<_> = (0..fields.len()).map(|i| format_ident!("__field{i}")).collect();
        let calls = fields.iter().zip(&bindings).map(|(field, binding)| {
            let path = match &field.name {
                Some(name) => quote!(&__path.field(#name)),
                None => quote!(__path),
            };
            let ty = field.ty;
            let function = quote_spanned!(ty.span()=> <#ty as #home::Module<#float>>::#method);
            quote!(#function(#binding, #path, __visitor);)
        });
        quote!(#constructor { #(#members: #borrow #bindings,)* .. } => { #(#calls)* })
    });
    quote!(match *self { #(#arms)* })
}

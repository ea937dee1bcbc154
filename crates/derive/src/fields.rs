//! Reads the fields of a type and their `#[module(..)]` attributes.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Error, Fields, LitStr, Member, Result, Type};

/// A struct, or one variant of an enum.
pub struct Variant<'a> {
    /// `Self` or `Self::Name`.
    pub constructor: TokenStream,
    pub fields: Vec<Field<'a>>,
}

/// A field that is not skipped.
pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    /// What it adds to the path. A flattened field adds nothing.
    pub name: Option<String>,
}

pub fn variants(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    refuse_options(&input.attrs)?;
    match &input.data {
        Data::Struct(data) => Ok(vec![variant(quote!(Self), &data.fields)?]),
        Data::Enum(data) => data
            .variants
            .iter()
            .map(|syn::Variant { attrs, ident, fields, .. }| {
                refuse_options(attrs)?;
                variant(quote!(Self::#ident), fields)
            })
            .collect(),
        Data::Union(data) => {
            Err(Error::new_spanned(data.union_token, "a module must be a struct or an enum"))
        }
    }
}

fn options(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("module"))
}

fn refuse_options(attributes: &[Attribute]) -> Result<()> {
    options(attributes).next().map_or(Ok(()), |attribute| {
        Err(Error::new_spanned(attribute, "`#[module(..)]` belongs on a field"))
    })
}

fn variant(constructor: TokenStream, all: &Fields) -> Result<Variant<'_>> {
    let mut fields = Vec::<Field>::new();
    for (field, member) in all.iter().zip(all.members()) {
        let mut skip = false;
        let mut name = Some(match &member {
            Member::Named(ident) => ident.unraw().to_string(),
            Member::Unnamed(position) => position.index.to_string(),
        });
        for attribute in options(&field.attrs) {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("skip") {
                    skip = true;
                } else if option.path.is_ident("flatten") {
                    name = None;
                } else if option.path.is_ident("rename") {
                    name = Some(option.value()?.parse::<LitStr>()?.value());
                } else {
                    return Err(option.error("expected `skip`, `flatten` or `rename = \"name\"`"));
                }
                Ok(())
            })?;
        }
        if skip {
            continue;
        }
        if name.is_some() && fields.iter().any(|earlier| earlier.name == name) {
            return Err(Error::new_spanned(field, "an earlier field already has this name"));
        }
        fields.push(Field { member, ty: &field.ty, name });
    }
    Ok(Variant { constructor, fields })
}

#[cfg(test)]
mod tests {
    #[test]
    fn mistakes_get_messages_that_name_them() {
        for (source, message) in [
            ("union U { a: u8 }", "a struct or an enum"),
            ("#[module(skip)] struct S;", "belongs on a field"),
            ("enum E { #[module(skip)] A }", "belongs on a field"),
            ("struct S { #[module(skp)] a: P }", "expected `skip`, `flatten` or `rename"),
            ("struct S { a: P, #[module(rename = \"a\")] b: P }", "already has this name"),
        ] {
            let error = super::variants(&syn::parse_str(source).unwrap()).err().unwrap();
            assert!(error.to_string().contains(message), "{source}: {error}");
        }
    }
}

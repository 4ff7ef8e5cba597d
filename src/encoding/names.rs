//! Enums whose cases have fixed names in JSON, in reports and in the manual.

/// For code that takes a case of any such enum.
pub(crate) trait Named: Copy {
    fn as_str(self) -> &'static str;
}

/// Declares an enum together with the one table of its names.
macro_rules! named_enum {
    ($(#[$about:meta])* $visibility:vis enum $type:ident {
        $($(#[$remark:meta])* $case:ident = $name:literal,)*
    }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        $visibility enum $type {
            $($(#[$remark])* $case,)*
        }

        #[allow(dead_code, reason = "not every enum is both written and read")]
        impl $type {
            pub(crate) const ALL: &'static [Self] = &[$(Self::$case,)*];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$case => $name,)*
                }
            }

            /// For a name that comes from outside, such as from a policy or a stored verdict.
            pub(crate) fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|case| case.name() == name)
            }
        }

        impl $crate::encoding::names::Named for $type {
            fn as_str(self) -> &'static str {
                self.name()
            }
        }
    };
}

pub(crate) use named_enum;

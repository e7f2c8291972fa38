//! The rules, by the names that check-payload's exceptions use, and how to keep each.

use serde::{Serialize, Serializer};

use crate::Level;

macro_rules! rules {
    ($($rule:ident, $level:ident, $summary:literal, $fix:expr;)*) => {
        /// Something that is asked of a program or an image.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule { $(#[doc = $summary] $rule,)* }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// Its name in reports and exceptions.
            pub fn id(self) -> &'static str {
                match self { $(Self::$rule => concat!("Err", stringify!($rule)),)* }
            }

            /// What breaking it means.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$rule => $summary,)* }
            }

            /// What to do about it.
            pub fn fix(self) -> &'static str {
                match self { $(Self::$rule => $fix,)* }
            }

            pub(crate) fn level(self) -> Level {
                match self { $(Self::$rule => Level::$level,)* }
            }
        }
    };
}

const GO_EITHER_WAY: &str = "build it with GOFIPS140=v1.0.0 on Go 1.24 or later, or with CGO_ENABLED=1 on a Go \
    toolchain that has the OpenSSL backend, such as Red Hat's";
const GO_STRICT: &str = "build it with GOEXPERIMENT=strictfipsruntime and -tags strictfipsruntime";
const GO_REBUILD: &str = "rebuild it with Go 1.22 or later, whose backend finds the image's libcrypto";

rules! {
    GoFIPSNotEnabled, Failure, "Go's own FIPS module is not turned on.",
        "build it with GOFIPS140=v1.0.0, and do not set fips140=off in go.mod or a //go:debug line";
    GoFIPSNotCertified, Failure, "Go's own FIPS module is not one of its frozen versions.",
        "build it with GOFIPS140=v1.0.0, or another frozen version that your policy accepts";
    GoFIPSTurnedOff, Failure, "The environment turns Go's own FIPS module off.",
        "remove fips140 from GODEBUG in the environment of the image or container, or set it to `on`";
    GoNotCgoEnabled, Failure, "A Go program cannot reach OpenSSL without cgo.", GO_EITHER_WAY;
    GoNoCgoInit, Failure, "A Go program has no C code linked in.", GO_EITHER_WAY;
    GoMissingSymbols, Failure, "A Go program has no OpenSSL backend.", GO_EITHER_WAY;
    GoInvalidTag, Failure, "A Go program is built with the tag no_openssl.", "remove no_openssl from -tags";
    GoNoTags, Warning, "A Go program is built with no tags.", GO_STRICT;
    GoMissingTag, Warning, "A Go program is built without the tag strictfipsruntime.", GO_STRICT;
    NotDynLinked, Failure, "A program is linked statically.",
        "link it dynamically; if it does no cryptography, add an exception";
    LibcryptoMissing, Failure, "A Go program has an OpenSSL backend that names no libcrypto.", GO_REBUILD;
    LibcryptoMany, Failure, "A Go program names several versions of libcrypto.", GO_REBUILD;
    LibcryptoSoMissing, Failure, "A program loads a libcrypto that its image lacks.",
        "build the program on the same release of the distribution as the image's base, or install that libcrypto \
        in the image";
    FipsArtifactMissing, Failure, "The image's libcrypto has no FIPS module.",
        "use a base image whose OpenSSL has a FIPS module, or install the provider (on RHEL, openssl-fips-provider)";
    LibcryptoUnchecked, Warning, "A program loads a libcrypto, and was scanned without its image.",
        "scan the image that it runs in";
    RustOwnCrypto, Failure, "A Rust program carries its own cryptography.",
        "use the system's OpenSSL through the openssl crate without `vendored` (for rustls, rustls-openssl), or \
        aws-lc-rs with `fips`; if the use is not for security, add an exception";
    RustOwnModule, CannotTell, "A Rust program carries a FIPS module whose validation the file does not show.",
        "look up its version and your platform in NIST's list of validated modules, then add an exception";
    RustUnknownCrypto, CannotTell, "A Rust program has neither symbols nor a list of its crates.",
        "build it with `cargo auditable`, or scan it before it is stripped";
    Unreadable, CannotTell, "A program, a directory or an image cannot be read.",
        "make it readable, or replace it if it is damaged, packed or obfuscated";
    NothingScanned, CannotTell, "An image or a directory has no program to scan.",
        "check that it is the one that you meant, that its programs are executable, and that no filter hides them";
    BundlesUnchecked, Warning, "An image is a catalog, and its operators are in other images.",
        "scan the image of each bundle that you will install from it";
    EntrypointUnknown, CannotTell, "Reading the image does not show that a container's program starts.",
        "give it a command that this image can run; if a volume or a variable supplies what it lacks, add an exception";
    EntrypointIndirect, Warning, "A container starts with a script or a launcher.",
        "check that it runs only programs that pass and leaves FIPS mode on, then add an exception";
    DistributionFileMissing, Failure, "The image does not name its distribution.",
        "use a base image that is among `certified_distributions`";
    OSNotCertified, Failure, "The image's distribution is not among those that are accepted.",
        "use a base image that is among `certified_distributions`";
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}

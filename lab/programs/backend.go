// A stand-in for the OpenSSL backend, which only Red Hat's and Microsoft's toolchains have: a function of its name.
package main

// #cgo LDFLAGS: -ldl
// #include <dlfcn.h>
import "C"
import "unsafe"

//go:noinline
//go:linkname load vendor/github.com/golang-fips/openssl/v2.dlopen
func load() unsafe.Pointer { return C.dlopen(C.CString("libcrypto.so.3"), C.RTLD_LAZY) }

func init() { load() }

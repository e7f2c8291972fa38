package main

import "crypto/sha256"

func main() { println(sha256.Sum256(nil)[0]) }

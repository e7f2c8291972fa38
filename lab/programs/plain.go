package main

func main() { println("no cryptography") }

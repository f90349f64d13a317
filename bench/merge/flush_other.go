//go:build !unix

package main

func flushDisk() {}

package loadstone_test

import (
	"bytes"
	"runtime"
	"syscall"
	"testing"
	"time"
	"weak"

	"loadstone"
)

// eventually collects until the condition holds.
func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("it was never freed")
		}
		runtime.GC()
	}
}

func collections() uint32 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.NumForcedGC
}

func TestWhatIsForgottenIsFreed(t *testing.T) {
	leavesNothing(t)
	data, reader := bytes.Clone(sample), bytes.NewReader(sample)
	weakData, weakReader := weak.Make(&data[0]), weak.Make(reader)
	must(collect(must(must(loadstone.OpenBytes(data, nil)).Load(t.Context(), "a.weight", nil))))
	must(must(loadstone.OpenReaderAt(t.Context(), reader, reader.Size(), nil)).Scope(nil))
	must(loadstone.LoadModel(t.Context(), tinyModel, nil))
	eventually(t, func() bool { return inUse() == 0 && weakData.Value() == nil && weakReader.Value() == nil })
}

func TestRequestsThatNeverCloseStayUnderAGigabyte(t *testing.T) {
	leavesNothing(t)
	path, options := zeros(t, 20, 10_000_000), &loadstone.LoadOptions{IO: loadstone.IORead}
	var usage syscall.Rusage
	for request := range 200 {
		tensors := must(loadstone.LoadAll(t.Context(), path, options))
		equal(t, loadstone.Memory().Active >= 200_000_000, true)
		runtime.KeepAlive(tensors)
		is(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		if usage.Maxrss*1024 >= 1e9 {
			t.Fatalf("%d MB are resident after %d requests", usage.Maxrss*1024/1e6, request+1)
		}
	}
	t.Logf("the peak was %d MB", usage.Maxrss*1024/1e6)
	eventually(t, func() bool { return inUse() == 0 })
}

func TestRequestsThatCloseNeedNoCollection(t *testing.T) {
	leavesNothing(t)
	path, before := zeros(t, 20, 10_000_000), collections()
	for _, io := range []loadstone.IOMode{loadstone.IORead, loadstone.IOMap} {
		for range 5 {
			tensors := must(loadstone.LoadAll(t.Context(), path, &loadstone.LoadOptions{IO: io}))
			equal(t, inUse() >= 200_000_000, true)
			tensors.Close()
			equal(t, inUse(), 0)
		}
	}
	equal(t, collections(), before)
}

func TestMappedMemoryPromptsFewCollections(t *testing.T) {
	leavesNothing(t)
	c, options := must(loadstone.Open(t.Context(), zeros(t, 1, 32<<20), nil)), &loadstone.LoadOptions{IO: loadstone.IOMap}
	defer c.Close()
	for range 100 {
		must(c.Load(t.Context(), "000", options))
		equal(t, inUse() < 400<<20, true)
	}

	// A collection for each 256 MiB of these 32 GiB would make 128.
	before, kept := collections(), make([]*loadstone.Tensor, 1024)
	for i := range kept {
		kept[i] = must(c.Load(t.Context(), "000", options))
	}
	equal(t, inUse() >= 32<<30, true)
	equal(t, collections()-before < 25, true)
	for _, tensor := range kept {
		tensor.Close()
	}
}

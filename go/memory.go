package loadstone

// #include "bridge.h"
import "C"

import "sync"

// MemoryStats counts the bytes of the tensors that Loadstone made, in the whole process.
type MemoryStats struct {
	Active int64 // In memory of their own.
	Mapped int64 // Mapped from files.
	Peak   int64 // The most that Active has been since ResetPeak.
}

// Memory reads the counters. Go's own statistics do not include this memory.
func Memory() MemoryStats {
	stats := C.loadstone_memory_stats{size: C.sizeof_loadstone_memory_stats}
	C.loadstone_memory(&stats, nil) // It fails only for a wrong size.
	return MemoryStats{int64(stats.active), int64(stats.mapped), int64(stats.peak)}
}

// ResetPeak lowers Peak to Active.
func ResetPeak() { C.loadstone_reset_peak() }

const (
	leastGrowth = 256 << 20 // Native memory may grow by this, or by a quarter, between collections.
	leastToFree = 64 << 20  // With less in use, a collection could not gain enough.
)

var pacer struct {
	sync.Mutex
	live int64 // The least that has been in use since the last prompted collection.
}

func nativeBytes() int64 {
	stats := Memory()
	return stats.Active + stats.Mapped
}

// makeRoom comes before whatever makes tensors, with their size if that is known. A forgotten
// wrapper is a few bytes to the collector, which left alone would not run in time. The allowance
// grows with what survives, so loading n bytes for keeps costs only log n collections.
func makeRoom(coming int64) {
	pacer.Lock()
	defer pacer.Unlock()
	now := nativeBytes()
	pacer.live = min(pacer.live, now)
	if now < leastToFree || coming <= pacer.live+max(leastGrowth, pacer.live/4)-now {
		return
	}
	freeUnreachable()
	pacer.live = nativeBytes()
}

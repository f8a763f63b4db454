package loadstone

// #include "bridge.h"
import "C"

// A DType is the type of a tensor's values. As an option, zero means no conversion.
type DType int32

const (
	Bool        DType = C.LOADSTONE_DTYPE_BOOL
	U8          DType = C.LOADSTONE_DTYPE_U8
	I8          DType = C.LOADSTONE_DTYPE_I8
	U16         DType = C.LOADSTONE_DTYPE_U16
	I16         DType = C.LOADSTONE_DTYPE_I16
	U32         DType = C.LOADSTONE_DTYPE_U32
	I32         DType = C.LOADSTONE_DTYPE_I32
	U64         DType = C.LOADSTONE_DTYPE_U64
	I64         DType = C.LOADSTONE_DTYPE_I64
	F16         DType = C.LOADSTONE_DTYPE_F16
	BF16        DType = C.LOADSTONE_DTYPE_BF16
	F32         DType = C.LOADSTONE_DTYPE_F32
	F64         DType = C.LOADSTONE_DTYPE_F64
	C64         DType = C.LOADSTONE_DTYPE_C64
	C128        DType = C.LOADSTONE_DTYPE_C128
	F8_E4M3     DType = C.LOADSTONE_DTYPE_F8_E4M3
	F8_E5M2     DType = C.LOADSTONE_DTYPE_F8_E5M2
	F8_E4M3FNUZ DType = C.LOADSTONE_DTYPE_F8_E4M3FNUZ
	F8_E5M2FNUZ DType = C.LOADSTONE_DTYPE_F8_E5M2FNUZ
	F8_E8M0     DType = C.LOADSTONE_DTYPE_F8_E8M0
	F6_E2M3     DType = C.LOADSTONE_DTYPE_F6_E2M3
	F6_E3M2     DType = C.LOADSTONE_DTYPE_F6_E3M2
	F4          DType = C.LOADSTONE_DTYPE_F4
	Q4_0        DType = C.LOADSTONE_DTYPE_Q4_0
	Q4_1        DType = C.LOADSTONE_DTYPE_Q4_1
	Q5_0        DType = C.LOADSTONE_DTYPE_Q5_0
	Q5_1        DType = C.LOADSTONE_DTYPE_Q5_1
	Q8_0        DType = C.LOADSTONE_DTYPE_Q8_0
	Q8_1        DType = C.LOADSTONE_DTYPE_Q8_1
	Q2_K        DType = C.LOADSTONE_DTYPE_Q2_K
	Q3_K        DType = C.LOADSTONE_DTYPE_Q3_K
	Q4_K        DType = C.LOADSTONE_DTYPE_Q4_K
	Q5_K        DType = C.LOADSTONE_DTYPE_Q5_K
	Q6_K        DType = C.LOADSTONE_DTYPE_Q6_K
	Q8_K        DType = C.LOADSTONE_DTYPE_Q8_K
	IQ1_S       DType = C.LOADSTONE_DTYPE_IQ1_S
	IQ1_M       DType = C.LOADSTONE_DTYPE_IQ1_M
	IQ2_XXS     DType = C.LOADSTONE_DTYPE_IQ2_XXS
	IQ2_XS      DType = C.LOADSTONE_DTYPE_IQ2_XS
	IQ2_S       DType = C.LOADSTONE_DTYPE_IQ2_S
	IQ3_XXS     DType = C.LOADSTONE_DTYPE_IQ3_XXS
	IQ3_S       DType = C.LOADSTONE_DTYPE_IQ3_S
	IQ4_NL      DType = C.LOADSTONE_DTYPE_IQ4_NL
	IQ4_XS      DType = C.LOADSTONE_DTYPE_IQ4_XS
	TQ1_0       DType = C.LOADSTONE_DTYPE_TQ1_0
	TQ2_0       DType = C.LOADSTONE_DTYPE_TQ2_0
	MXFP4       DType = C.LOADSTONE_DTYPE_MXFP4
	NVFP4       DType = C.LOADSTONE_DTYPE_NVFP4
	Q1_0        DType = C.LOADSTONE_DTYPE_Q1_0
)

// String gives a name such as "BF16".
func (d DType) String() string {
	if name := C.loadstone_dtype_name(C.loadstone_dtype(d)); name != nil {
		return C.GoString(name)
	}
	return "unknown"
}

// ParseDType takes any letter case and the usual aliases.
func ParseDType(name string) (DType, error) {
	return get(func(k *call) DType {
		var out C.loadstone_dtype
		k.check(C.loadstone_parse_dtype(k.text(name), &out, k.error))
		return DType(out)
	})
}

// Element is the Go types that have a dtype.
type Element interface {
	bool | uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 |
		float32 | float64 | complex64 | complex128
}

func dtypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case uint8:
		return U8
	case int8:
		return I8
	case uint16:
		return U16
	case int16:
		return I16
	case uint32:
		return U32
	case int32:
		return I32
	case uint64:
		return U64
	case int64:
		return I64
	case float32:
		return F32
	case float64:
		return F64
	case complex64:
		return C64
	}
	return C128
}

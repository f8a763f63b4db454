package loadstone

// #include "bridge.h"
import "C"

import (
	"fmt"
	"io/fs"
)

// A Code is the kind of an [Error], and a target for [errors.Is].
type Code int32

// The codes mean what they do in C++.
const (
	ErrInvalidArgument Code = C.LOADSTONE_ERROR_INVALID_ARGUMENT
	ErrFileNotFound    Code = C.LOADSTONE_ERROR_FILE_NOT_FOUND
	ErrFileExists      Code = C.LOADSTONE_ERROR_FILE_EXISTS
	ErrIO              Code = C.LOADSTONE_ERROR_IO
	ErrUnknownFormat   Code = C.LOADSTONE_ERROR_UNKNOWN_FORMAT
	ErrTruncated       Code = C.LOADSTONE_ERROR_TRUNCATED
	ErrMalformed       Code = C.LOADSTONE_ERROR_MALFORMED
	ErrUnsupported     Code = C.LOADSTONE_ERROR_UNSUPPORTED
	ErrLimitExceeded   Code = C.LOADSTONE_ERROR_LIMIT_EXCEEDED
	ErrOutOfMemory     Code = C.LOADSTONE_ERROR_OUT_OF_MEMORY
	ErrTensorNotFound  Code = C.LOADSTONE_ERROR_TENSOR_NOT_FOUND
	ErrDuplicateName   Code = C.LOADSTONE_ERROR_DUPLICATE_NAME
	ErrShapeMismatch   Code = C.LOADSTONE_ERROR_SHAPE_MISMATCH
	ErrValueOutOfRange Code = C.LOADSTONE_ERROR_VALUE_OUT_OF_RANGE
	ErrFileChanged     Code = C.LOADSTONE_ERROR_FILE_CHANGED
	ErrCancelled       Code = C.LOADSTONE_ERROR_CANCELLED
	ErrTensorUnused    Code = C.LOADSTONE_ERROR_TENSOR_UNUSED
	ErrDevice          Code = C.LOADSTONE_ERROR_DEVICE
	ErrNetwork         Code = C.LOADSTONE_ERROR_NETWORK
	ErrAccessDenied    Code = C.LOADSTONE_ERROR_ACCESS_DENIED
	ErrInternal        Code = C.LOADSTONE_ERROR_INTERNAL
)

func (c Code) Error() string { return fmt.Sprintf("loadstone: error code %d", int32(c)) }

// An Error is a failure of the library. For [errors.Is] it matches its Code, its cause, and
// [fs.ErrNotExist], [fs.ErrExist] or [fs.ErrPermission] where the code means that.
type Error struct {
	Code    Code
	Message string // It names the file and the cause.
	Err     error  // The context's error, a reader's, an errno or fs.ErrClosed. Often nil.
}

func (e *Error) Error() string { return "loadstone: " + e.Message }

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Is(target error) bool {
	switch target {
	case fs.ErrNotExist:
		return e.Code == ErrFileNotFound
	case fs.ErrExist:
		return e.Code == ErrFileExists
	case fs.ErrPermission:
		return e.Code == ErrAccessDenied
	}
	return target == e.Code
}

func invalid(format string, values ...any) error {
	return &Error{Code: ErrInvalidArgument, Message: fmt.Sprintf(format, values...)}
}

func closed(what string) error {
	return &Error{ErrInvalidArgument, "the " + what + " is closed", fs.ErrClosed}
}

// A Warning tells of something odd that did not stop the work.
type Warning struct {
	Code    WarningCode
	Message string
}

// A WarningCode is the kind of a [Warning].
type WarningCode int32

const (
	WarningNonstandard WarningCode = C.LOADSTONE_WARNING_NONSTANDARD
	WarningIgnored     WarningCode = C.LOADSTONE_WARNING_IGNORED
	WarningOverflow    WarningCode = C.LOADSTONE_WARNING_OVERFLOW
	WarningWaiting     WarningCode = C.LOADSTONE_WARNING_WAITING
)

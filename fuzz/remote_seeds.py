"""Seeds for what a server sends, and for the addresses that users paste."""

import json

COMMIT = "607a30d783dfa663caf39e06633721c8d4cfcd7e"


def _response(status: str, *lines: str) -> bytes:
    return "\r\n".join([f"HTTP/1.1 {status}", *lines, "", ""]).encode()


def http_response_seeds() -> dict[str, bytes]:
    return {
        "range": _response(
            "206 Partial Content",
            "Content-Range: bytes 100-199/1000",
            "Content-Length: 100",
            f'ETag: W/"{COMMIT}"',
        ),
        "redirect": _response(
            "302 Found",
            "Location: https://cdn.example:8443/a%20b?Signature=x%2b~",
            f'X-Linked-Etag: "{"0123456789abcdef" * 4}"',
        ),
        "relative_redirect": _response("100 Continue")
        + _response("307 Temporary Redirect", "Location: ../resolve-cache/config.json"),
        "rate_limit": _response(
            "429 Too Many Requests", 'RateLimit: "api";r=499;t=280', 'RateLimit: "pages";r=0;t=90'
        ),
        "pages": _response(
            "200 OK", 'Link: </first>; rel="prev"', 'Link: <?cursor=ZXlK>; title="x"; rel="next"'
        ),
    }


def hub_listing_seeds() -> dict[str, bytes]:
    summary = {"sha": COMMIT, "siblings": [{"rfilename": "config.json"}, {"rfilename": "a/b.bin"}]}
    tree = [{"type": "directory", "path": "a"}, {"type": "file", "path": "a/b.bin", "size": 5}]
    return {"summary": json.dumps(summary).encode(), "tree": json.dumps(tree).encode()}


def s3_xml_seeds() -> dict[str, bytes]:
    return {
        "listing": b'<?xml version="1.0" encoding="UTF-8"?><ListBucketResult>'
        b"<IsTruncated>true</IsTruncated><NextContinuationToken>a=</NextContinuationToken>"
        b"<Contents><Key>model/a&amp;b&#46;gguf</Key></Contents>"
        b"<CommonPrefixes><Prefix>model/c/</Prefix></CommonPrefixes></ListBucketResult>",
        "refusal": b"<Error><Code>NoSuchKey</Code><Message><![CDATA[<none>]]></Message></Error>",
        "role": b"<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>a</AccessKeyId>"
        b"<SecretAccessKey>b</SecretAccessKey><SessionToken>c</SessionToken>"
        b"<Expiration>2030-01-02T03:04:05.678Z</Expiration>"
        b"</Credentials></AssumeRoleResult></AssumeRoleResponse>",
    }


def hub_address_seeds() -> dict[str, bytes]:
    return {
        "url": b"hf://datasets/owner/name@refs/pr/7/a/b.gguf",
        "no_owner": b"hf://gpt2@feature%2Fx/model.safetensors",
        "bucket": b"https://hub.example/buckets/owner/name/tree/a",
        "page": b"https://hf.co/spaces/owner/name/",
        "download": b"https://huggingface.co/owner/name/resolve/main/a%20b.gguf?download=true",
    }

module loadstone

go 1.24

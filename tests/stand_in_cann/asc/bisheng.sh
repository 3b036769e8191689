[ "$1" = --npu-arch=dav-2201 ] || { echo "--npu-arch is mandatory" >&2; exit 1; }
[ "$2" = --cce-auto-sync=off ] || { echo "the kernel's syncs would be repeated" >&2; exit 1; }
shift 2
exec c++ -std=c++17 -fPIC -I"$ASCEND_HOME_PATH/tikcfw" "$@"

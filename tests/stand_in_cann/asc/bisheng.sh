[ "$1" = --npu-arch=dav-2201 ] || { echo "--npu-arch is mandatory" >&2; exit 1; }
shift
exec c++ -std=c++17 -fPIC -I"$ASCEND_HOME_PATH/tikcfw" "$@"

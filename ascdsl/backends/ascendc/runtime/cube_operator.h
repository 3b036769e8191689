// The part of kernel_operator.h that is for cube cores, and for the kernels that have both kinds of core.
#pragma once

#define ASCEND_IS_AIC (::ascdsl_machine::is_cube())
#define ASCEND_IS_AIV (!::ascdsl_machine::is_cube())

namespace AscendC {

template <TPosition>
struct TBuf {
    uint32_t address, bytes;
    template <typename T>
    LocalTensor<T> Get() const { return {address, bytes}; }
};

// On a cube core it holds three flags from start to end, which nothing else may then set.
struct TPipe {
    TPipe() { move_flags(true); }
    ~TPipe() { Destroy(); }
    void Destroy()
    {
        if (is_open) move_flags(is_open = false);
    }
    template <TPosition position>
    void InitBuffer(TBuf<position>& buffer, uint32_t bytes)
    {
        if (position != TPosition::VECCALC && !machine::is_cube()) machine::refuse("a vector core has only its UB");
        buffer = {uint32_t(position) * machine::kMemoryPitch, bytes};
    }
    static void move_flags(bool up)
    {
        for (int id = 0; id < 3 && machine::is_cube(); ++id) machine::move_flag(HardEvent::M_MTE1, id, up);
    }
    bool is_open = true;
};

template <uint8_t mode, pipe_t>
void CrossCoreSetFlag(uint16_t id) { machine::report(mode, id); }
inline void CrossCoreWaitFlag(uint16_t id) { machine::await_report(id); }
template <bool onlyVectorCores>
void SyncAll() { static_assert(!onlyVectorCores); machine::meet_all(); }
inline void SetHF32Mode(bool on) { machine::set_hf32_mode(on); }

struct Nd2NzParams {
    Nd2NzParams(uint16_t matrices, uint16_t rows, uint16_t columns, uint16_t /* srcMatrixStride */, uint16_t pitch,
        uint16_t stripRows, uint16_t rowStride, uint16_t /* dstMatrixStride */)
        : matrix{rows, columns, pitch, stripRows}
    {
        if (matrices != 1 || rowStride != 1) machine::refuse("Nd2Nz: only one matrix of dense strips is modelled");
    }
    machine::Matrix matrix;
};

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params)
{
    machine::load_row_major(dst.address, src.base, src.start, sizeof(T), params.matrix);
}

struct DataCopyParams {
    DataCopyParams(uint16_t count, uint16_t blocks, uint16_t srcGap, uint16_t dstGap)
        : bursts{count % 4096u, blocks * 32u, srcGap, dstGap} {}
    machine::Bursts bursts;
};

template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params)
{
    machine::load_blocks(dst.address, src.base, src.start, params.bursts);
}

template <typename T>
struct InitConstValueParams {
    InitConstValueParams(uint16_t repeats, uint16_t blocks, uint16_t gap, T value)
        : repeats(repeats), blocks(blocks), gap(gap), value(value) {}
    uint16_t repeats, blocks, gap;
    T value;
};

template <typename T>
void InitConstValue(const LocalTensor<T>& dst, const InitConstValueParams<T>& p)
{
    static_assert((sizeof(T) == 2 || sizeof(T) == 4) && T(-1) > 0, "only uint16_t and uint32_t are modelled");
    machine::fill_l1(dst.address, p.repeats, p.blocks, p.gap, sizeof(T) == 2 ? p.value * 0x10001u : p.value);
}

struct LoadData2DParams {
    LoadData2DParams(uint16_t start, uint8_t repeats, uint16_t stride, uint8_t /* sid */, uint16_t gap,
        bool transpose, uint8_t /* addrMode */)
        : start(start), repeats(repeats), stride(stride), gap(gap)
    {
        if (transpose) machine::refuse("LoadData: ifTranspose is not modelled");
    }
    uint32_t start, repeats, stride, gap;
};

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData2DParams& p)
{
    machine::load_fractals(dst.address, src.address + p.start * 512, p.repeats, p.stride, p.gap);
}

struct LoadData2dTransposeParams {
    LoadData2dTransposeParams(uint16_t start, uint8_t repeats, uint16_t stride, uint16_t gap, uint16_t halfGap)
        : start(start), repeats(repeats), stride(stride), gap(gap), half_gap(halfGap) {}
    uint32_t start, repeats, stride, gap, half_gap;
};

inline void LoadDataWithTranspose(const LocalTensor<int8_t>& dst, const LocalTensor<int8_t>& src,
    const LoadData2dTransposeParams& p)
{
    machine::load_squares(dst.address, src.address + p.start * 1024, p.repeats, p.stride, p.gap, p.half_gap);
}

template <typename T>
struct LoadData3DParamsV2 {
    uint16_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
    bool enTranspose = false;
};

template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData3DParamsV2<T>& p)
{
    machine::load_window(dst.address, src.address, sizeof(T),
        {uint32_t{p.l1H} * p.l1W, p.channelSize, p.mStartPt, p.mExtension, p.kStartPt, p.kExtension, p.enTranspose});
}

struct MmadParams {
    MmadParams(uint16_t m, uint16_t n, uint16_t k, uint8_t unitFlag, bool fromBias, bool restart)
        : m(m), n(n), k(k), restart(restart)
    {
        if (unitFlag || fromBias) machine::refuse("Mmad: the unit flag and the bias table are not modelled");
    }
    uint32_t m, n, k;
    bool restart, kDirectionAlign = false;
};

template <typename Sum, typename T>
void Mmad(const LocalTensor<Sum>& c, const LocalTensor<T>& a, const LocalTensor<T>& b, const MmadParams& p)
{
    machine::multiply(machine::type_of<T>, machine::type_of<Sum>,
        {c.address, a.address, b.address, p.m, p.n, p.k, p.restart, p.kDirectionAlign});
}

struct FixpipeParamsV220 {
    FixpipeParamsV220(uint16_t columns, uint16_t rows, uint16_t stripRows, uint32_t pitch, bool relu,
        QuantMode_t mode, uint64_t /* scale */, uint16_t matrices, uint16_t /* srcNdStride */,
        uint16_t /* dstNdStride */, uint8_t unitFlag)
        : matrix{rows, columns, pitch, stripRows}, mode(mode)
    {
        if (relu || matrices != 1 || unitFlag) machine::refuse("Fixpipe: only one plain matrix is modelled");
    }
    machine::Matrix matrix;
    QuantMode_t mode;
};

constexpr int CFG_ROW_MAJOR = 0;

template <typename T, typename Sum, int /* layout */>
void Fixpipe(const GlobalTensor<T>& dst, const LocalTensor<Sum>& src, const FixpipeParamsV220& p)
{
    machine::store_sums(dst.base, dst.start, src.address, machine::type_of<T>, machine::type_of<Sum>, p.mode, p.matrix);
}

}  // namespace AscendC

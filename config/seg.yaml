# Every parameter at its default. Copy this file and pass it as params_file:=FILE.
/**:
  ros__parameters:
    # `compact`, `large`, or a model directory written by `surg-seg train` or `adapt`. `default` is
    # `large` on a GPU backend, and otherwise `compact`.
    model: default
    # `both`, or `stereoscennet` or `mf_tapnet` alone.
    networks: both
    # `auto`, `tensorrt`, `openvino`, `openvino_int8` or `torch`. `auto` tries TensorRT, PyTorch on
    # CUDA and then OpenVINO, in int8 where that is faster and accurate. An explicit backend has no
    # fallback.
    backend: auto
    # The maximum number of CPU threads for OpenVINO. 0 uses all cores.
    threads: 0
    # `stereo`, `side_by_side`, `top_bottom` or `mono`. The last three use only the left topic. The
    # left eye is the left or the top half.
    input_layout: stereo
    # Declares that the images are rectified, for 3D positions. Topics with `image_rect` in their
    # name always count as rectified.
    input_rectified: false
    # `raw`, or `compressed` or `zstd` to subscribe to `<topic>/compressed` or `<topic>/zstd`.
    image_transport: raw
    # `auto`, `reliable` or `best_effort`. `auto` matches the camera's QoS, even if the camera
    # starts after the node.
    input_reliability: auto
    # 0 estimates the clock offset between the eyes and subtracts it. Up to half a frame period, it
    # is the largest stamp difference in a pair. Above that, it is the largest clock offset to
    # expect.
    approximate_sync_tolerance_seconds: 0.0
    # `auto` to remove black borders, `none`, or `x,y,w,h` in pixels. Pixels outside the crop are
    # background.
    crop: auto
    # The instrument types that can occur on this rig, as a list or with commas, such as
    # `large_needle_driver,prograsp_forceps`. No other type is reported.
    allowed_types: all
    # The most instruments to report, by track confidence. 0 is no limit.
    max_instruments: 0
    # The path of a PNG at the size of one eye's image. Its non-zero pixels are always background.
    ignore_mask: ''
    # Configure and activate without a lifecycle manager.
    autostart: true

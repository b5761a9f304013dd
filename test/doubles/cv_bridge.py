"""As much of cv_bridge as the examples use, for machines whose ROS lacks it."""

import numpy as np
from sensor_msgs.msg import Image


class CvBridge:
    def imgmsg_to_cv2(self, img_msg, desired_encoding):
        assert img_msg.encoding == desired_encoding
        pixels = np.frombuffer(img_msg.data, np.uint8)
        return pixels.reshape(img_msg.height, img_msg.width, -1).squeeze()

    def cv2_to_imgmsg(self, cvim, encoding):
        height, width = cvim.shape[:2]
        message = Image(height=height, width=width, encoding=encoding)
        message.step = cvim[0].nbytes
        message.data.frombytes(cvim.tobytes())
        return message

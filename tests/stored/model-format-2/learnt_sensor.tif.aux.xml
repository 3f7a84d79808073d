<PAMDataset>
  <PAMRasterBand band="1">
    <Description>class</Description>
    <CategoryNames>
      <Category></Category>
      <Category>Field</Category>
      <Category>Oak</Category>
      <Category>소나무</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>
